/* Cuts a product into pieces that BLAS can describe, and moves each to the device and back. */
#include "sim/device/internal.h"

#include <math.h>

#define LINE_GRAIN 16384 /* doubles that are worth a thread */

/* Some consecutive matrices of the batch, and some columns of their results. */
typedef struct piece {
    device *d;
    const cpu *host;
    const product *p;
    bool absolute; /* whether it is the magnitude that is being computed */
    size_t batch, batches;
    size_t column, columns;
} piece;

/* One operand of a piece on its way through the host's memory, as dense lines. */
typedef struct staging {
    const piece *pc;
    const matrix *m;
    matrix_part part; /* of the first matrix */
    size_t lines, length;
    bool transposed;
    double *doubles;
} staging;

/* Describes the matrices as they lie, if BLAS can: one stride is 1, and the lines do not overlap.
 */
static bool describe(gpu_matrices *out, const matrix *m, size_t rows, size_t columns)
{
    const matrix_layout *at = &m->at;
    if ((at->column_stride == 1 || columns == 1) && (at->row_stride >= columns || rows == 1))
        *out = (gpu_matrices){.line_stride = MAX(at->row_stride, columns)};
    else if ((at->row_stride == 1 || rows == 1) && at->column_stride >= rows)
        *out = (gpu_matrices){.line_stride = at->column_stride, .transposed = true};
    else
        return false;
    return true;
}

static bool stays(const product *p, const matrix *m)
{
    gpu_matrices unused;
    if (m == &p->a)
        return m->constant && describe(&unused, m, p->m, p->k);
    return m->constant && !p->patches && describe(&unused, m, p->k, p->n);
}

/* How many matrices from `batch` on, up to `most`, lie at equal steps. */
static size_t evenly_spaced(const matrix_layout *at, size_t batch, size_t most)
{
    const size_t *starts = at->starts ? at->starts + batch : NULL;
    for (size_t i = 1; starts && i < most; i++)
        if (starts[i] < starts[i - 1] || starts[i] - starts[i - 1] != starts[1] - starts[0])
            return i;
    return most;
}

static void stage_lines(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const staging *s = context;
    const matrix_layout *at = &s->m->at;
    size_t between = s->transposed ? at->column_stride : at->row_stride;
    size_t along = s->transposed ? at->row_stride : at->column_stride;
    for (size_t line = begin; line < end; line++) {
        matrix_part part = s->part;
        part.batch += line / s->lines;
        matrix_read(s->doubles + line * s->length, s->pc->host->kernels, s->m,
                    matrix_corner(s->m, part) + line % s->lines * between, along, s->length);
    }
}

static void stage_patches(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const staging *s = context;
    size_t strips = divide_up(s->length, MAX_BLOCK_COLUMNS);
    for (size_t i = begin; i < end; i++) {
        size_t image = i / strips, column = i % strips * MAX_BLOCK_COLUMNS;
        matrix_part part = {s->part.batch + image, 0, s->lines, s->part.column + column,
                            MIN(MAX_BLOCK_COLUMNS, s->length - column)};
        unfold_patches(s->doubles + image * s->lines * s->length + column, s->length,
                       s->pc->host->kernels, s->pc->p, part);
    }
}

static oxp_status send(gpu_matrices *out, const piece *pc, const matrix *m, matrix_part part,
                       gpu_buffer *room)
{
    bool patches = m == &pc->p->b && pc->p->patches;
    staging s = {pc, m, part,
                 .transposed = !patches && m->at.row_stride == 1 && m->at.column_stride != 1};
    s.lines = s.transposed ? part.columns : part.rows;
    s.length = s.transposed ? part.rows : part.columns;
    bool shared = !m->at.starts && m->at.batch_stride == 0;
    size_t matrices = shared ? 1 : pc->batches, count = matrices * s.lines * s.length;
    OXP_TRY(device_reserve(pc->d, room, count));
    *out = (gpu_matrices){room->address, s.length, shared ? 0 : s.lines * s.length, s.transposed};

    block *memory;
    OXP_TRY(block_new(&memory, pc->host->cache, count * sizeof(double)));
    s.doubles = memory->data;
    if (patches)
        pool_for(pc->host->pool, matrices * divide_up(s.length, MAX_BLOCK_COLUMNS), 1,
                 stage_patches, &s);
    else
        pool_for(pc->host->pool, matrices * s.lines, divide_up(LINE_GRAIN, s.length), stage_lines,
                 &s);
    if (pc->absolute)
        pc->host->kernels->absolute(s.doubles, s.doubles, count);
    oxp_status status = cuda_upload(pc->d->gpu, room->address, s.doubles, count);
    block_unref(memory);
    return status;
}

static oxp_status place(gpu_matrices *out, const piece *pc, const matrix *m, matrix_part part,
                        gpu_buffer *room)
{
    if (!stays(pc->p, m) || !describe(out, m, part.rows, part.columns))
        return send(out, pc, m, part, room);
    OXP_TRY(device_resident(&out->first, pc->d, pc->host, m->source, pc->absolute));
    out->first += matrix_corner(m, part) * sizeof(double);
    if (pc->batches > 1)
        out->batch_stride = layout_start(&m->at, pc->batch + 1) - layout_start(&m->at, pc->batch);
    return OXP_OK;
}

static void finish_rows(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const staging *s = context;
    const piece *pc = s->pc;
    const product *p = pc->p;
    for (size_t line = begin; line < end; line++) {
        size_t batch = pc->batch + line / p->m, row = line % p->m;
        const double *sums = s->doubles + line * pc->columns, *bias = product_row_bias(p, batch);
        double *out = (pc->absolute ? p->magnitude : p->c) + layout_start(&p->c_at, batch) +
                      row * p->c_at.row_stride + pc->column;
        double first = bias ? bias[row] : 0;
        for (size_t j = 0; j < pc->columns; j++) {
            double second = p->column_bias ? p->column_bias[pc->column + j] : 0;
            out[j] = sums[j] + (pc->absolute ? fabs(first) + fabs(second) : first + second);
        }
        if (p->round_float32 && !pc->absolute)
            pc->host->kernels->round_float32(out, out, pc->columns);
    }
}

static oxp_status run_piece(const piece *pc)
{
    const product *p = pc->p;
    device *d = pc->d;
    gpu_product on_gpu = {pc->batches, p->m, pc->columns, p->k};
    size_t count = pc->batches * p->m * pc->columns;
    OXP_TRY(place(&on_gpu.a, pc, &p->a, (matrix_part){pc->batch, 0, p->m, 0, p->k}, &d->left));
    OXP_TRY(place(&on_gpu.b, pc, &p->b, (matrix_part){pc->batch, 0, p->k, pc->column, pc->columns},
                  &d->right));
    OXP_TRY(device_reserve(d, &d->result, count));
    on_gpu.c = d->result.address;
    OXP_TRY(cuda_multiply(d->gpu, &on_gpu));

    block *memory;
    OXP_TRY(block_new(&memory, pc->host->cache, count * sizeof(double)));
    oxp_status status = cuda_download(d->gpu, memory->data, on_gpu.c, count);
    if (!status)
        pool_for(pc->host->pool, pc->batches * p->m, divide_up(LINE_GRAIN, pc->columns),
                 finish_rows, &(staging){.pc = pc, .doubles = memory->data});
    block_unref(memory);
    return status;
}

static oxp_status run_pieces(piece pc)
{
    const product *p = pc.p;
    bool left_stays = stays(p, &p->a), right_stays = stays(p, &p->b);
    size_t left = left_stays ? 0 : p->m * p->k, each_column = p->m + (right_stays ? 0 : p->k);
    /* The left operand goes along with each piece, so no piece is made smaller than that. */
    size_t budget = MAX(pc.d->piece_doubles, left);
    size_t columns = MIN(p->n, divide_up(budget, each_column));
    size_t batches = divide_up(budget, left + columns * each_column);
    for (; pc.batch < p->batches; pc.batch += pc.batches) {
        pc.batches = MIN(batches, p->batches - pc.batch);
        if (left_stays)
            pc.batches = evenly_spaced(&p->a.at, pc.batch, pc.batches);
        if (right_stays)
            pc.batches = evenly_spaced(&p->b.at, pc.batch, pc.batches);
        for (pc.column = 0; pc.column < p->n; pc.column += pc.columns) {
            pc.columns = MIN(columns, p->n - pc.column);
            OXP_TRY(run_piece(&pc));
        }
    }
    return OXP_OK;
}

oxp_status device_product(device *d, const cpu *host, const product *p)
{
    if (p->batches == 0 || p->m == 0 || p->n == 0 || p->k == 0)
        return cpu_product(host, p); /* there is nothing to multiply */
    OXP_TRY(cuda_enter(d->gpu));
    oxp_status status = run_pieces((piece){d, host, p});
    if (!status && p->magnitude)
        status = run_pieces((piece){d, host, p, .absolute = true});
    cuda_leave(d->gpu);
    return status;
}
