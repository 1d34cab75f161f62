/* A task packs some columns at their whole depth, and passes over them with some rows. */
#include "sim/kernels/product_audit.h"

#include "base/vectorised.h"
#include <float.h>
#include <math.h>
#include <stdlib.h>

enum {
    MOST_DEPTH = 1 << 15,
    PACKED_BYTES = 448 << 10, /* for the second-level cache */
    /* A cell is one panel by so many rows, whatever the tier and the threads. Its two worst
     * elements are computed exactly. */
    CELL_ROWS = 128,
    ELEMENTS_A_DOUBT = 128,
    LONGEST_RUN = 32,
    TASKS_A_THREAD = 3,
};

typedef struct plan {
    audit *audit;
    const kernel_set *kernels;
    const product *p;
    size_t run;
    double share; /* of its size, by which an element may differ from the draft */
    size_t task_rows, task_columns, down, across;
    size_t first_task; /* of the present wave */
    size_t panel_stride, worker_floats;
    float *scratch;
    size_t most_doubts;
    atomic_size_t doubts, listed;
} plan;

/* Some rows of one packed panel. */
typedef struct cell {
    plan *plan;
    matrix_part part;
    const float *panel;
    /* The elements that stray furthest from the draft: outright, and for their size. */
    double error, ratio;
    size_t worst[2][2];
} cell;

static const loose_float *left_row(const product *p, size_t batch, size_t row)
{
    return (const loose_float *)p->a.data + matrix_corner(&p->a, (matrix_part){batch, row});
}

static size_t element_at(const product *p, size_t batch, size_t row, size_t column)
{
    return (batch * p->m + row) * p->n + column;
}

/* Adds the terms of one element, whose `column` lies in a packed panel. */
VECTORISED static void add_terms(double *sum, double *scale, const loose_float *row,
                                 const float *column, size_t count)
{
    enum {
        PARTS = 16
    };
    double sums[PARTS] = {0}, scales[PARTS] = {0};
    for (; count >= PARTS; count -= PARTS, row += PARTS, column += (size_t)PARTS * DRAFT_COLUMNS) {
#pragma omp simd
        for (size_t i = 0; i < PARTS; i++) {
            double term = (double)row[i] * column[i * DRAFT_COLUMNS];
            sums[i] += term;
            scales[i] += fabs(term);
        }
    }
    for (size_t i = 0; i < PARTS; i++) {
        double term = i < count ? (double)row[i] * column[i * DRAFT_COLUMNS] : 0;
        *sum += sums[i] + term;
        *scale += scales[i] + fabs(term);
    }
}

static exact_element compute_exactly(const product *p, matrix_part at, const float *column)
{
    const double *row_biases = product_row_bias(p, at.batch);
    double row_bias = row_biases ? row_biases[at.row] : 0;
    double column_bias = p->column_bias ? p->column_bias[at.column] : 0;
    double sum = row_bias + column_bias, scale = fabs(row_bias) + fabs(column_bias);
    add_terms(&sum, &scale, left_row(p, at.batch, at.row), column, p->k);
    return (exact_element){element_at(p, at.batch, at.row, at.column), (float)sum, scale};
}

static void list_exactly(const cell *c, size_t row, size_t j)
{
    matrix_part at = {c->part.batch, row, 1, c->part.column + j, 1};
    c->plan->audit->exact[atomic_fetch_add(&c->plan->listed, 1)] =
        compute_exactly(c->plan->p, at, c->panel + j);
}

static bool has_given_up(const plan *pl)
{
    return atomic_load_explicit(&pl->doubts, memory_order_relaxed) > pl->most_doubts;
}

/* False for a NaN, and for a size that has overflowed. */
static inline bool is_near(double error, float size, double share)
{
    return (error <= share * size) & (size <= FLT_MAX);
}

VECTORISED static bool is_unremarkable(const loose_float *claimed, const double *sums,
                                       const float *sizes, size_t count, double share, double most)
{
    int64_t remarkable = 0;
    for (size_t j = 0; j < count; j++) {
        double error = fabs(claimed[j] - sums[j]);
        remarkable |= (is_near(error, sizes[j], share) & (error <= most)) ? 0 : 1;
    }
    return !remarkable;
}

static void compare_row(cell *c, size_t row, const double *sums, const float *sizes)
{
    plan *pl = c->plan;
    const loose_float *claimed = (const loose_float *)pl->audit->claimed->data +
                                 element_at(pl->p, c->part.batch, row, c->part.column);
    if (is_unremarkable(claimed, sums, sizes, c->part.columns, c->ratio, c->error))
        return;
    for (size_t j = 0; j < c->part.columns; j++) {
        double error = fabs(claimed[j] - sums[j]);
        if (!is_near(error, sizes[j], pl->share)) {
            if (atomic_fetch_add(&pl->doubts, 1) < pl->most_doubts)
                list_exactly(c, row, j);
            continue;
        }
        if (error > c->error) {
            c->error = error;
            c->worst[0][0] = row;
            c->worst[0][1] = j;
        }
        if (error > c->ratio * sizes[j]) {
            c->ratio = fmin(error / sizes[j], pl->share);
            c->worst[1][0] = row;
            c->worst[1][1] = j;
        }
    }
}

VECTORISED static void start_row(double *restrict sums, float *restrict sizes, double row_bias,
                                 const double *column_bias)
{
    for (size_t j = 0; j < DRAFT_COLUMNS; j++) {
        sums[j] = row_bias + column_bias[j];
        sizes[j] = (float)fabs(sums[j]);
    }
}

static void audit_cell(cell c)
{
    const product *p = c.plan->p;
    const double *row_bias = product_row_bias(p, c.part.batch);
    double column_bias[DRAFT_COLUMNS] = {0};
    for (size_t j = 0; p->column_bias && j < c.part.columns; j++)
        column_bias[j] = p->column_bias[c.part.column + j];
    draft_tile t = {.b = c.panel, .columns = c.part.columns, .depth = p->k, .run = c.plan->run};
    size_t end = c.part.row + c.part.rows;
    for (size_t first = c.part.row; first < end && !has_given_up(c.plan); first += DRAFT_ROWS) {
        for (size_t r = 0; r < DRAFT_ROWS; r++) {
            size_t row = MIN(first + r, end - 1);
            t.a[r] = left_row(p, c.part.batch, row);
            start_row(t.sums[r], t.sizes[r], row_bias ? row_bias[row] : 0, column_bias);
            const float *claimed = (const float *)c.plan->audit->claimed->data +
                                   element_at(p, c.part.batch, row, c.part.column);
            for (size_t j = 0; j < c.part.columns; j += CACHE_LINE / sizeof(float))
                __builtin_prefetch(claimed + j);
            __builtin_prefetch(claimed + c.part.columns - 1);
        }
        t.ahead = MIN(DRAFT_ROWS, p->m - MIN(first + DRAFT_ROWS, p->m)) * p->a.at.row_stride;
        c.plan->kernels->draft_tile(&t);
        for (size_t r = 0; r < MIN(DRAFT_ROWS, end - first); r++)
            compare_row(&c, first + r, t.sums[r], t.sizes[r]);
    }
    if (c.error > 0)
        list_exactly(&c, c.worst[0][0], c.worst[0][1]);
    if (c.ratio > 0)
        list_exactly(&c, c.worst[1][0], c.worst[1][1]);
}

static void fill_places(const plan *pl, matrix_part task, const float *packed)
{
    const product *p = pl->p;
    size_t first = element_at(p, task.batch, task.row, 0), count = task.rows * p->n;
    for (size_t i = 0; i < pl->audit->place_count; i++) {
        size_t at = pl->audit->places[i] - first;
        if (at >= count || at % p->n - task.column >= task.columns)
            continue;
        size_t j = at % p->n - task.column;
        pl->audit->exact[i] =
            compute_exactly(p, (matrix_part){task.batch, task.row + at / p->n, 1, at % p->n, 1},
                            packed + j / DRAFT_COLUMNS * pl->panel_stride + j % DRAFT_COLUMNS);
    }
}

static void run_task(plan *pl, matrix_part task, float *packed)
{
    pack_floats(packed, pl->panel_stride, pl->kernels, pl->p,
                (matrix_part){task.batch, 0, pl->p->k, task.column, task.columns});
    for (size_t i = 0; i < task.rows; i += CELL_ROWS) {
        for (size_t j = 0; j < task.columns; j += DRAFT_COLUMNS) {
            matrix_part part = {task.batch, task.row + i, MIN(CELL_ROWS, task.rows - i),
                                task.column + j, MIN(DRAFT_COLUMNS, task.columns - j)};
            audit_cell((cell){pl, part, packed + j / DRAFT_COLUMNS * pl->panel_stride});
        }
    }
    fill_places(pl, task, packed);
}

static void run_tasks(void *context, size_t begin, size_t end, size_t worker)
{
    plan *pl = context;
    const product *p = pl->p;
    for (size_t i = pl->first_task + begin; i < pl->first_task + end && !has_given_up(pl); i++) {
        size_t column = i % pl->across * pl->task_columns;
        size_t row = i / pl->across % pl->down * pl->task_rows;
        matrix_part task = {i / pl->across / pl->down, row, MIN(pl->task_rows, p->m - row), column,
                            MIN(pl->task_columns, p->n - column)};
        run_task(pl, task, pl->scratch + worker * pl->worker_floats);
    }
}

/* Fewer panels in a task cost little, but each cut between rows packs the columns again. */
static void choose_tasks(plan *pl, size_t threads)
{
    const product *p = pl->p;
    size_t panels = divide_up(p->n, DRAFT_COLUMNS), cells = divide_up(p->m, CELL_ROWS);
    size_t wanted = divide_up(TASKS_A_THREAD * threads, p->batches);
    size_t fitting = PACKED_BYTES / (p->k * DRAFT_COLUMNS * sizeof(float));
    size_t each = MIN(MIN(fitting, panels / wanted), MAX_BLOCK_COLUMNS / DRAFT_COLUMNS);
    pl->task_columns = MAX(each, 1) * DRAFT_COLUMNS;
    pl->across = divide_up(p->n, pl->task_columns);
    size_t cuts = MAX(divide_up(wanted, pl->across), divide_up(p->m, BLOCK_ROWS));
    pl->task_rows = divide_up(cells, MIN(cuts, cells)) * CELL_ROWS;
    pl->down = divide_up(p->m, pl->task_rows);
    /* The extra line keeps the panels' rows out of each other's cache sets. */
    pl->panel_stride = p->k * DRAFT_COLUMNS + CACHE_LINE / sizeof(float);
    pl->worker_floats = pl->task_columns / DRAFT_COLUMNS * pl->panel_stride;
}

/* A sum of n terms loses at most n roundoffs of their absolute sum. One more covers the products
 * of roundoffs, the float64 sums and the rounding of the sizes. */
static double units_of_draft(size_t run)
{
    return (double)(run + DRAFT_RUNS + 1);
}

bool audit_applies(const audit *a, const product *p)
{
    return a->claimed->count == p->batches * p->m * p->n && holds_floats(&p->a) &&
           holds_floats(&p->b) && p->a.at.column_stride == 1 && p->m >= DRAFT_ROWS &&
           p->n >= DRAFT_ROWS && p->k >= 2 * DRAFT_RUNS && p->k <= MOST_DEPTH &&
           a->units > units_of_draft(LONGEST_RUN);
}

oxp_status audit_product(audit *a, const cpu *on, const product *p)
{
    plan pl = {a, on->kernels, p, .most_doubts = a->claimed->count / ELEMENTS_A_DOUBT,
               .listed = a->place_count};
    /* Few sums would often all be small by chance. */
    pl.run = MIN(MAX(p->k / DRAFT_RUNS, 4), LONGEST_RUN);
    pl.share = (a->units - units_of_draft(pl.run)) * dtype_roundoff(DT_FLOAT32);
    choose_tasks(&pl, pool_size(on->pool));

    block *scratch;
    OXP_TRY(block_new(&scratch, on->cache, pool_size(on->pool) * pl.worker_floats * sizeof(float)));
    pl.scratch = scratch->data;
    size_t cells = p->batches * divide_up(p->m, CELL_ROWS) * divide_up(p->n, DRAFT_COLUMNS);
    a->exact = calloc(a->place_count + 2 * cells + pl.most_doubts, sizeof *a->exact);
    oxp_status status = a->exact ? run_in_waves(on, p, p->batches * pl.down * pl.across,
                                                &pl.first_task, run_tasks, &pl)
                                 : error_memory();
    block_unref(scratch);
    a->exact_count = pl.listed;
    if (status || has_given_up(&pl)) {
        free(a->exact);
        a->exact = NULL;
    }
    return status;
}
