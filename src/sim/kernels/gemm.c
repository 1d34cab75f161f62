/* The packed product. The result is cut into blocks, and one thread makes a whole block: it packs
 * BLOCK_DEPTH rows of the right operand, which stay in the second-level cache, and passes over them
 * with one tile's rows of the left operand at a time. Threads never wait for each other. */
#include "sim/kernels/gemm.h"

#include <math.h>
#include <string.h>

/* Multiply-adds for each thread between two looks at the watcher: about a tenth of a second. */
#define WAVE_WORK 0x1p31
#define MOST_LINES (MAX_TILE_ROWS * ((BLOCK_DEPTH + MAX_BLOCK_COLUMNS) * 8 / CACHE_LINE + 2))

typedef struct plan {
    const kernel_set *kernels;
    const product *p;
    size_t row_blocks, column_blocks;
    size_t first_block; /* of the present wave */
    size_t depth, panel_stride;
    size_t worker_doubles; /* of scratch memory */
    double *scratch;
    /* The magnitude is first tried in float32, beside the product. If an operand is out of that
     * range, a second pass multiplies the absolute values in float64. */
    bool absolute;
    atomic_bool out_of_range;
} plan;

/* One block of the result, at one step of depth. */
typedef struct pass {
    plan *plan;
    matrix_part block;
    size_t first, depth;
    double *left, *right;
    float *rough_left, *rough_right;
    bool rough;
    const double *rows; /* `left`, or the operand itself */
    size_t row_stride;
} pass;

/* Cuts `size` into `parts` that differ by at most one `unit`, and gives the start of one. */
static size_t part_start(size_t size, size_t unit, size_t parts, size_t part)
{
    size_t units = divide_up(size, unit);
    return MIN(size, (units / parts * part + MIN(part, units % parts)) * unit);
}

static size_t largest_part(size_t size, size_t unit, size_t parts)
{
    return part_start(size, unit, parts, 1);
}

/* Blocks start at multiples of this, which keeps whole vectors together. */
static size_t column_unit(const kernel_set *kernels)
{
    return kernels->tier == TIER_AVX512 ? 8 : kernels->tile_columns;
}

/* More blocks keep more threads busy, but each packs its share of both operands anew. */
static void choose_blocks(plan *pl, size_t threads)
{
    const product *p = pl->p;
    size_t row_unit = pl->kernels->tile_rows, unit = column_unit(pl->kernels);
    size_t fewest_rows = divide_up(p->m, BLOCK_ROWS);
    size_t fewest_columns = divide_up(p->n, pl->kernels->block_columns);
    size_t most_rows = MIN(fewest_rows + threads - 1, divide_up(p->m, row_unit));
    size_t most_columns = MIN(fewest_columns + threads - 1, divide_up(p->n, unit));
    /* What packing an element costs, in multiply-adds. */
    double left_cost = 12, right_cost = p->patches ? 24 : 12, best = INFINITY;
    for (size_t across = fewest_columns; across <= most_columns; across++) {
        double columns = (double)largest_part(p->n, unit, across);
        for (size_t down = fewest_rows; down <= most_rows; down++) {
            double rows = (double)largest_part(p->m, row_unit, down);
            double cost = (double)divide_up(p->batches * across * down, threads) *
                          (rows * columns + rows * left_cost + columns * right_cost);
            if (cost < best) {
                best = cost;
                pl->row_blocks = down;
                pl->column_blocks = across;
            }
        }
    }
}

static void fill_with_column_bias(double *c, const pass *ps, bool absolute)
{
    const product *p = ps->plan->p;
    const double *row_bias = product_row_bias(p, ps->block.batch);
    for (size_t i = ps->block.row; i < ps->block.row + ps->block.rows; i++) {
        double row = row_bias ? row_bias[i] : 0, *line = c + i * p->c_at.row_stride;
        for (size_t j = ps->block.column; j < ps->block.column + ps->block.columns; j++)
            line[j] = absolute ? fabs(row) + fabs(p->column_bias[j]) : row + p->column_bias[j];
    }
}

/* What the rows of a tile start from, or NULL if that is in the result already. */
static const double *starts_of(double *starts, const pass *ps, size_t row, size_t rows,
                               bool absolute)
{
    const product *p = ps->plan->p;
    if (ps->first > 0 || p->column_bias)
        return NULL;
    const double *bias = product_row_bias(p, ps->block.batch);
    for (size_t r = 0; r < MAX_TILE_ROWS; r++) {
        double start = bias && r < rows ? bias[row + r] : 0;
        starts[r] = absolute ? fabs(start) : start;
    }
    return starts;
}

static double *result_at(double *c, const pass *ps, size_t row)
{
    const matrix_layout *at = &ps->plan->p->c_at;
    return c + layout_start(at, ps->block.batch) + row * at->row_stride + ps->block.column;
}

/* Weights are read once, from main memory, in pieces too short for the hardware to foresee. So the
 * tiles fetch what the next ones will need. */
typedef struct line_list {
    size_t count;
    const char *lines[MOST_LINES];
} line_list;

static void list_lines(line_list *list, const matrix *m, matrix_part part)
{
    size_t size = matrix_element_size(m), stride = m->at.row_stride * size;
    const char *first = (const char *)m->data + matrix_corner(m, part) * size;
    if (m->at.column_stride != 1 || size == 0)
        return;
    size_t count = list->count, bytes = part.columns * size;
    for (size_t r = 0; r < part.rows; r++, first += stride) {
        for (size_t offset = 0; offset < bytes; offset += CACHE_LINE)
            list->lines[count++] = first + offset;
        list->lines[count++] = first + bytes - 1;
    }
    list->count = count;
}

static void list_next_lines(line_list *list, const pass *ps, const double *result, size_t row)
{
    const product *p = ps->plan->p;
    const matrix_part *b = &ps->block;
    size_t rows = MIN(ps->plan->kernels->tile_rows, b->row + b->rows - row);
    list->count = 0;
    if (rows == 0)
        return;
    list_lines(list, &p->a, (matrix_part){b->batch, row, rows, ps->first, ps->depth});
    list_lines(list, &(matrix){result, DT_FLOAT64, FORM_WIDE, p->c_at},
               (matrix_part){b->batch, row, rows, b->column, b->columns});
}

static void multiply_rows(const pass *ps, size_t row, size_t rows)
{
    const plan *pl = ps->plan;
    const product *p = pl->p;
    double starts[MAX_TILE_ROWS], *result = pl->absolute ? p->magnitude : p->c;
    tile t = {
        .a = ps->rows,
        .a_stride = ps->row_stride,
        .b = ps->right,
        .c = result_at(result, ps, row),
        .c_stride = p->c_at.row_stride,
        .rows = rows,
        .depth = ps->depth,
        .start = starts_of(starts, ps, row, rows, pl->absolute),
        .round_float32 = p->round_float32 && !pl->absolute && ps->first + ps->depth == p->k,
    };
    line_list next;
    list_next_lines(&next, ps, result, row + rows);
    size_t width = pl->kernels->tile_columns, lines_left = next.count;
    size_t share = MIN(ps->depth, divide_up(lines_left, MAX(ps->block.columns / width, 1)));
    t.ahead.lines = next.lines;
    for (size_t j = 0; j < ps->block.columns; j += width) {
        t.columns = MIN(width, ps->block.columns - j);
        t.ahead.count = MIN(share, lines_left);
        pl->kernels->tile(&t);
        t.ahead.lines += t.ahead.count;
        lines_left -= t.ahead.count;
        t.b += pl->panel_stride;
        t.c += t.columns;
    }
}

static void multiply_rows_roughly(const pass *ps, size_t row, size_t rows)
{
    const plan *pl = ps->plan;
    double starts[MAX_TILE_ROWS];
    rough_tile t = {
        .a = ps->rough_left,
        .b = ps->rough_right,
        .c = result_at(pl->p->magnitude, ps, row),
        .c_stride = pl->p->c_at.row_stride,
        .rows = rows,
        .depth = ps->depth,
        .start = starts_of(starts, ps, row, rows, true),
    };
    size_t width = 2 * pl->kernels->tile_columns;
    for (size_t j = 0; j < ps->block.columns; j += width) {
        t.columns = MIN(width, ps->block.columns - j);
        pl->kernels->rough_tile(&t);
        t.b += 2 * pl->panel_stride;
        t.c += t.columns;
    }
}

static void give_up_rough(pass *ps)
{
    ps->rough = false;
    atomic_store_explicit(&ps->plan->out_of_range, true, memory_order_relaxed);
}

static void prepare_right(pass *ps)
{
    const plan *pl = ps->plan;
    const kernel_set *kernels = pl->kernels;
    matrix_part part = {ps->block.batch, ps->first, ps->depth, ps->block.column, ps->block.columns};
    pack_right(ps->right, pl->panel_stride, kernels, pl->p, part);
    size_t panels = divide_up(part.columns, kernels->tile_columns);
    for (size_t i = 0; pl->absolute && i < panels; i++) {
        double *panel = ps->right + i * pl->panel_stride;
        kernels->absolute(panel, panel, ps->depth * kernels->tile_columns);
    }
    for (size_t i = 0; ps->rough && i < panels; i += 2) {
        const double *panel = ps->right + i * pl->panel_stride;
        if (!kernels->roughen_panels(ps->rough_right + i * pl->panel_stride, panel,
                                     i + 1 < panels ? panel + pl->panel_stride : panel, ps->depth))
            give_up_rough(ps);
    }
}

static void prepare_left(pass *ps, size_t row, size_t rows)
{
    const kernel_set *kernels = ps->plan->kernels;
    const matrix *a = &ps->plan->p->a;
    matrix_part part = {ps->block.batch, row, rows, ps->first, ps->depth};
    ps->rows = ps->plan->absolute ? NULL : left_in_place(kernels, a, part);
    ps->row_stride = ps->rows ? a->at.row_stride : LEFT_STRIDE;
    if (!ps->rows) {
        pack_left(ps->left, kernels, a, part);
        ps->rows = ps->left;
    }
    for (size_t r = 0; ps->plan->absolute && r < rows; r++)
        kernels->absolute(ps->left + r * LEFT_STRIDE, ps->left + r * LEFT_STRIDE, ps->depth);
    for (size_t r = 0; ps->rough && r < kernels->tile_rows; r++)
        if (!kernels->roughen_row(ps->rough_left + r * LEFT_STRIDE, ps->rows + r * ps->row_stride,
                                  ps->depth))
            give_up_rough(ps);
}

static void make_block(pass *ps)
{
    const plan *pl = ps->plan;
    const product *p = pl->p;
    size_t start = layout_start(&p->c_at, ps->block.batch), end = ps->block.row + ps->block.rows;
    ps->rough = p->magnitude && !atomic_load_explicit(&pl->out_of_range, memory_order_relaxed);
    if (p->column_bias && !pl->absolute)
        fill_with_column_bias(p->c + start, ps, false);
    if (p->column_bias && p->magnitude)
        fill_with_column_bias(p->magnitude + start, ps, true);
    for (ps->first = 0; ps->first < p->k; ps->first += ps->depth) {
        ps->depth = MIN(pl->depth, p->k - ps->first);
        prepare_right(ps);
        for (size_t row = ps->block.row; row < end; row += pl->kernels->tile_rows) {
            size_t rows = MIN(pl->kernels->tile_rows, end - row);
            prepare_left(ps, row, rows);
            multiply_rows(ps, row, rows);
            if (ps->rough)
                multiply_rows_roughly(ps, row, rows);
        }
    }
}

enum {
    LEFT_DOUBLES = MAX_TILE_ROWS * LEFT_STRIDE
};

static size_t right_doubles(const plan *pl)
{
    size_t columns = largest_part(pl->p->n, column_unit(pl->kernels), pl->column_blocks);
    return round_up(divide_up(columns, pl->kernels->tile_columns), 2) * pl->panel_stride;
}

static void make_blocks(void *context, size_t begin, size_t end, size_t worker)
{
    plan *pl = context;
    const product *p = pl->p;
    pass ps = {.plan = pl, .left = pl->scratch + worker * pl->worker_doubles};
    ps.right = ps.left + LEFT_DOUBLES;
    ps.rough_left = (float *)(ps.right + right_doubles(pl));
    ps.rough_right = ps.rough_left + LEFT_DOUBLES;
    size_t row_unit = pl->kernels->tile_rows, unit = column_unit(pl->kernels);
    for (size_t i = pl->first_block + begin; i < pl->first_block + end; i++) {
        size_t down = i % pl->row_blocks, across = i / pl->row_blocks % pl->column_blocks;
        matrix_part *b = &ps.block;
        b->batch = i / pl->row_blocks / pl->column_blocks;
        b->row = part_start(p->m, row_unit, pl->row_blocks, down);
        b->rows = part_start(p->m, row_unit, pl->row_blocks, down + 1) - b->row;
        b->column = part_start(p->n, unit, pl->column_blocks, across);
        b->columns = part_start(p->n, unit, pl->column_blocks, across + 1) - b->column;
        make_block(&ps);
    }
}

static double work_of(const product *p)
{
    return (double)(p->batches * p->m * p->n) * (double)p->k;
}

oxp_status run_in_waves(const cpu *on, const product *p, size_t parts, size_t *first,
                        pool_task task, void *context)
{
    double each = fmin(ceil((double)parts * WAVE_WORK / fmax(work_of(p), 1)), (double)parts);
    size_t wave = (size_t)each * pool_size(on->pool);
    for (*first = 0; *first < parts; *first += wave) {
        if (*first > 0)
            OXP_TRY(monitor_tick(on->watcher, NULL, 0, 0));
        pool_for(on->pool, MIN(wave, parts - *first), 1, task, context);
    }
    return OXP_OK;
}

static oxp_status make_all_blocks(plan *pl, const cpu *on)
{
    size_t blocks = pl->p->batches * pl->row_blocks * pl->column_blocks;
    return run_in_waves(on, pl->p, blocks, &pl->first_block, make_blocks, pl);
}

oxp_status packed_product(const cpu *on, const product *p)
{
    thread_pool *pool = work_of(p) < 2 * WORTH_A_THREAD ? NULL : on->pool;
    const cpu used = {on->kernels, pool, on->cache, on->watcher};
    plan pl = {.kernels = on->kernels, .p = p, .row_blocks = 1, .column_blocks = 1};
    choose_blocks(&pl, pool_size(pool));
    pl.depth = round_up(divide_up(p->k, divide_up(p->k, BLOCK_DEPTH)), 16);
    /* The extra lines keep the panels' rows out of each other's cache sets. */
    pl.panel_stride = pl.depth * on->kernels->tile_columns + 24;
    pl.worker_doubles = (LEFT_DOUBLES + right_doubles(&pl)) / 2 * (p->magnitude ? 3 : 2);

    block *scratch;
    OXP_TRY(block_new(&scratch, on->cache, pool_size(pool) * pl.worker_doubles * sizeof(double)));
    pl.scratch = scratch->data;
    oxp_status status = make_all_blocks(&pl, &used);
    pl.absolute = atomic_load(&pl.out_of_range);
    if (!status && pl.absolute)
        status = make_all_blocks(&pl, &used);
    block_unref(scratch);
    return status;
}

oxp_status cpu_product(const cpu *on, const product *p)
{
    if (p->batches == 0 || p->m == 0 || p->n == 0)
        return OXP_OK;
    if (thin_applies(p)) {
        thin_product(on, p);
        return OXP_OK;
    }
    return depthwise_applies(p) ? depthwise_product(on, p) : packed_product(on, p);
}
