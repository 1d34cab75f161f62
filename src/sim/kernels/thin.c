/* Products of a vector and a matrix, which are bound by memory: each weight is read just once. */
#include "sim/kernels/gemm.h"

#include <math.h>

#define CHUNK 1024 /* elements that are widened at a time */
#define DOTS_PER_TASK 32
#define ROWS_AHEAD 2

/* One side of a product: `count` lines of p->k elements. */
typedef struct side {
    const matrix *m;
    size_t count, line_stride, depth_stride;
} side;

typedef struct thin_plan {
    const kernel_set *kernels;
    const product *p;
    side vector, lines;
    bool by_dots;
    size_t task_lines, tasks; /* for each matrix */
} thin_plan;

typedef struct thin_task {
    size_t vector_start, lines_start, count;
    double sums[CHUNK], sizes[CHUNK];
} thin_task;

static void sum_by_dots(const thin_plan *pl, thin_task *task)
{
    const kernel_set *kernels = pl->kernels;
    _Alignas(64) double vector[CHUNK], vector_sizes[CHUNK], line[CHUNK];
    for (size_t first = 0; first < pl->p->k; first += CHUNK) {
        size_t depth = MIN(CHUNK, pl->p->k - first);
        matrix_read(vector, kernels, pl->vector.m,
                    task->vector_start + first * pl->vector.depth_stride, pl->vector.depth_stride,
                    depth);
        kernels->absolute(vector_sizes, vector, depth);
        size_t index = task->lines_start + first * pl->lines.depth_stride;
        for (size_t i = 0; i < task->count; i++, index += pl->lines.line_stride) {
            matrix_read(line, kernels, pl->lines.m, index, pl->lines.depth_stride, depth);
            task->sums[i] += kernels->dot(vector, line, depth);
            if (!pl->p->magnitude)
                continue;
            kernels->absolute(line, line, depth);
            task->sizes[i] += kernels->dot(vector_sizes, line, depth);
        }
    }
}

/* A task reads only a piece of each row, so the hardware would start anew on each. */
static void fetch_row(const thin_plan *pl, const thin_task *task, size_t row)
{
    size_t size = pl->lines.line_stride == 1 ? matrix_element_size(pl->lines.m) : 0;
    const char *first =
        (const char *)pl->lines.m->data + (task->lines_start + row * pl->lines.depth_stride) * size;
    for (size_t offset = 0; offset < task->count * size; offset += CACHE_LINE)
        __builtin_prefetch(first + offset, 0, 2);
}

static void sum_by_multiples(const thin_plan *pl, thin_task *task)
{
    const kernel_set *kernels = pl->kernels;
    _Alignas(64) double across[CHUNK];
    for (size_t at = 0; at < pl->p->k; at++) {
        double factor;
        if (at + ROWS_AHEAD < pl->p->k)
            fetch_row(pl, task, at + ROWS_AHEAD);
        matrix_read(&factor, kernels, pl->vector.m,
                    task->vector_start + at * pl->vector.depth_stride, 1, 1);
        matrix_read(across, kernels, pl->lines.m, task->lines_start + at * pl->lines.depth_stride,
                    pl->lines.line_stride, task->count);
        kernels->add_multiple(task->sums, factor, across, task->count);
        if (!pl->p->magnitude)
            continue;
        kernels->absolute(across, across, task->count);
        kernels->add_multiple(task->sizes, fabs(factor), across, task->count);
    }
}

static void run_task(const thin_plan *pl, size_t batch, size_t first)
{
    const product *p = pl->p;
    bool along_row = pl->lines.m == &p->b;
    const double *row_bias = product_row_bias(p, batch);
    thin_task task;
    task.vector_start = layout_start(&pl->vector.m->at, batch);
    task.lines_start = layout_start(&pl->lines.m->at, batch) + first * pl->lines.line_stride;
    task.count = MIN(pl->task_lines, pl->lines.count - first);
    for (size_t i = 0; i < task.count; i++) {
        double row = row_bias ? row_bias[along_row ? 0 : first + i] : 0;
        double column = p->column_bias ? p->column_bias[along_row ? first + i : 0] : 0;
        task.sums[i] = row + column;
        task.sizes[i] = fabs(row) + fabs(column);
    }
    (pl->by_dots ? sum_by_dots : sum_by_multiples)(pl, &task);
    size_t stride = along_row ? 1 : p->c_at.row_stride;
    size_t index = layout_start(&p->c_at, batch) + first * stride;
    for (size_t i = 0; i < task.count; i++, index += stride) {
        p->c[index] = p->round_float32 ? (float)task.sums[i] : task.sums[i];
        if (p->magnitude)
            p->magnitude[index] = task.sizes[i];
    }
}

static void run_tasks(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const thin_plan *pl = context;
    for (size_t i = begin; i < end; i++)
        run_task(pl, i / pl->tasks, i % pl->tasks * pl->task_lines);
}

bool thin_applies(const product *p)
{
    return p->k == 0 || (!p->patches && (p->m == 1 || p->n == 1));
}

static void biases_alone(const product *p)
{
    for (size_t batch = 0; batch < p->batches; batch++) {
        const double *row_bias = product_row_bias(p, batch);
        for (size_t i = 0; i < p->m * p->n; i++) {
            size_t index = layout_start(&p->c_at, batch) + i / p->n * p->c_at.row_stride + i % p->n;
            double row = row_bias ? row_bias[i / p->n] : 0;
            double column = p->column_bias ? p->column_bias[i % p->n] : 0;
            p->c[index] = p->round_float32 ? (float)(row + column) : row + column;
            if (p->magnitude)
                p->magnitude[index] = fabs(row) + fabs(column);
        }
    }
}

void thin_product(const cpu *on, const product *p)
{
    if (p->k == 0) {
        biases_alone(p);
        return;
    }
    side rows = {&p->a, p->m, p->a.at.row_stride, p->a.at.column_stride};
    side columns = {&p->b, p->n, p->b.at.column_stride, p->b.at.row_stride};
    thin_plan pl = {on->kernels, p, p->m == 1 ? rows : columns, p->m == 1 ? columns : rows};
    pl.by_dots = pl.lines.depth_stride == 1 || pl.lines.count == 1;
    size_t share = round_up(divide_up(pl.lines.count, pool_size(on->pool)), 16);
    pl.task_lines = pl.by_dots ? DOTS_PER_TASK : MIN(CHUNK, share);
    pl.tasks = divide_up(pl.lines.count, pl.task_lines);
    size_t grain = divide_up(WORTH_A_THREAD / 4, MIN(pl.task_lines, pl.lines.count) * p->k);
    pool_for(on->pool, p->batches * pl.tasks, grain, run_tasks, &pl);
}
