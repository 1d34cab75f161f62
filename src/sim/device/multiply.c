/* Cuts a product into pieces that BLAS can describe, and moves what is not on the device there
 * and back. */
#include "sim/device/internal.h"

#include <math.h>

#define LINE_GRAIN 16384 /* doubles that are worth a thread */
/* Pieces that do not pass through the host's memory may be so many times as large. */
#define LARGER_ON_DEVICE 8

/* Some consecutive matrices of the batch, and some columns of their results. */
typedef struct piece {
    device *d;
    const cpu *host;
    const product *p;
    const double *images; /* of a convolution, on the device */
    bool absolute;        /* whether it is the magnitude that is being computed */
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
    if (!m->constant && !p->on_device)
        return false;
    return m == &p->a ? describe(&unused, m, p->m, p->k)
                      : !p->patches && describe(&unused, m, p->k, p->n);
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

static oxp_status send(gpu_matrices *out, block **room, const piece *pc, const matrix *m,
                       matrix_part part)
{
    staging s = {pc, m, part, .transposed = m->at.row_stride == 1 && m->at.column_stride != 1};
    s.lines = s.transposed ? part.columns : part.rows;
    s.length = s.transposed ? part.rows : part.columns;
    bool shared = !m->at.starts && m->at.batch_stride == 0;
    size_t matrices = shared ? 1 : pc->batches, count = matrices * s.lines * s.length;
    OXP_TRY(device_block(room, pc->d, count * sizeof(double)));
    *out = (gpu_matrices){(*room)->data, s.length, shared ? 0 : s.lines * s.length, s.transposed};

    block *memory;
    OXP_TRY(block_new(&memory, pc->host->cache, count * sizeof(double)));
    s.doubles = memory->data;
    pool_for(pc->host->pool, matrices * s.lines, divide_up(LINE_GRAIN, s.length), stage_lines, &s);
    if (pc->absolute)
        pc->host->kernels->absolute(s.doubles, s.doubles, count);
    oxp_status status = cuda_upload(pc->d->gpu, out->first, s.doubles, count * sizeof(double));
    block_unref(memory);
    return status;
}

static size_t batch_stride_of(const piece *pc, const matrix_layout *at)
{
    return pc->batches > 1 ? layout_start(at, pc->batch + 1) - layout_start(at, pc->batch) : 0;
}

static oxp_status unfold(gpu_matrices *out, block **room, const piece *pc)
{
    const product *p = pc->p;
    size_t each = p->k * pc->columns;
    OXP_TRY(device_block(room, pc->d, pc->batches * each * sizeof(double)));
    *out = (gpu_matrices){(*room)->data, pc->columns, each};
    unfold_arguments k = {
        .count = (int64_t)(pc->batches * each),
        .y = out->first,
        .x = pc->images + layout_start(&p->b.at, pc->batch),
        .image_stride = (int64_t)batch_stride_of(pc, &p->b.at),
        .rows = (int64_t)p->k,
        .first_column = (int64_t)pc->column,
        .columns = (int64_t)pc->columns,
        .absolute = pc->absolute,
        .window = device_window(p->patches),
    };
    return device_launch(pc->d, unfold, &k);
}

static oxp_status place(gpu_matrices *out, block **room, const piece *pc, const matrix *m,
                        matrix_part part)
{
    if (m == &pc->p->b && pc->p->patches)
        return unfold(out, room, pc);
    if (!stays(pc->p, m) || !describe(out, m, part.rows, part.columns))
        return pc->p->on_device ? error_new(OXP_E_UNSUPPORTED, "cuBLAS takes no such layout")
                                : send(out, room, pc, m, part);
    const oxp_tensor *resident = NULL;
    if (!pc->p->on_device)
        OXP_TRY(device_resident(&resident, pc->d, m->source, pc->absolute));
    out->first = (resident ? resident->f : (double *)m->data) + matrix_corner(m, part);
    out->batch_stride = batch_stride_of(pc, &m->at);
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

static oxp_status fetch_results(const piece *pc, const block *results)
{
    block *memory;
    OXP_TRY(block_new(&memory, pc->host->cache, results->size));
    oxp_status status = cuda_download(pc->d->gpu, memory->data, results->data, results->size);
    if (!status)
        pool_for(pc->host->pool, pc->batches * pc->p->m, divide_up(LINE_GRAIN, MAX(pc->columns, 1)),
                 finish_rows, &(staging){.pc = pc, .doubles = memory->data});
    block_unref(memory);
    return status;
}

/* `rooms` gets the blocks of the two operands and the result, where they need one. */
static oxp_status multiply_piece(block **rooms, const piece *pc)
{
    const product *p = pc->p;
    gpu_product on_gpu = {pc->batches, p->m, pc->columns, p->k};
    OXP_TRY(place(&on_gpu.a, &rooms[0], pc, &p->a, (matrix_part){pc->batch, 0, p->m, 0, p->k}));
    OXP_TRY(place(&on_gpu.b, &rooms[1], pc, &p->b,
                  (matrix_part){pc->batch, 0, p->k, pc->column, pc->columns}));
    if (p->on_device) {
        on_gpu.c = (gpu_matrices){p->c + pc->batch * p->m * p->n + pc->column, p->n, p->m * p->n};
        return cuda_multiply(pc->d->gpu, &on_gpu);
    }
    size_t each = p->m * pc->columns;
    OXP_TRY(device_block(&rooms[2], pc->d, pc->batches * each * sizeof(double)));
    on_gpu.c = (gpu_matrices){rooms[2]->data, pc->columns, each};
    OXP_TRY(cuda_multiply(pc->d->gpu, &on_gpu));
    return fetch_results(pc, rooms[2]);
}

static oxp_status run_piece(const piece *pc)
{
    block *rooms[3] = {0};
    oxp_status status = multiply_piece(rooms, pc);
    for (size_t i = 0; i < COUNT_OF(rooms); i++)
        block_unref(rooms[i]);
    return status;
}

static oxp_status run_pieces(piece pc)
{
    const product *p = pc.p;
    bool left_stays = stays(p, &p->a), right_stays = stays(p, &p->b);
    size_t left = left_stays ? 0 : p->m * p->k;
    size_t each_column = MAX((p->on_device ? 0 : p->m) + (right_stays ? 0 : p->k), 1);
    /* The left operand goes along with each piece, so no piece is made smaller than that. */
    size_t budget = MAX(pc.d->piece_doubles * (p->on_device ? LARGER_ON_DEVICE : 1), left);
    size_t columns = MIN(p->n, divide_up(budget, each_column));
    size_t batches = divide_up(budget, MAX(left + columns * each_column, 1));
    for (; pc.batch < p->batches; pc.batch += pc.batches) {
        pc.batches = MIN(batches, p->batches - pc.batch);
        if (left_stays)
            pc.batches = evenly_spaced(&p->a.at, pc.batch, pc.batches);
        if (right_stays || p->patches)
            pc.batches = evenly_spaced(&p->b.at, pc.batch, pc.batches);
        for (pc.column = 0; pc.column < p->n; pc.column += pc.columns) {
            pc.columns = MIN(columns, p->n - pc.column);
            OXP_TRY(run_piece(&pc));
        }
    }
    return OXP_OK;
}

static oxp_status finish_on_device(device *d, const product *p)
{
    if (!p->row_bias && !p->column_bias && !p->round_float32)
        return OXP_OK;
    int64_t rows = (int64_t)(p->m * MAX(p->bias_groups, 1)), n = (int64_t)p->n;
    map_arguments k = {
        .count = (int64_t)(p->batches * p->m * p->n),
        .y = p->c,
        .f = FORMULA_add_both,
        .type = p->round_float32 ? GPU_FLOAT32 : GPU_FLOAT64,
        .rank = 3,
        .dims = {0, rows, n},
        .operands = {{p->c}, {p->row_bias}, {p->column_bias}},
        .strides = {{rows * n, n, 1}, {0, 1, 0}, {0, 0, 1}},
    };
    return device_launch(d, map, &k);
}

/* Images are several times smaller than their patches. */
static oxp_status send_images(block **out, device *d, const product *p)
{
    size_t last = 0;
    for (size_t i = 0; i < p->batches; i++)
        last = MAX(last, layout_start(&p->b.at, i));
    size_t count = last + p->k / p->patches->kernel_count * p->patches->input_count;
    OXP_TRY(device_block(out, d, count * sizeof(double)));
    return count ? cuda_upload(d->gpu, (*out)->data, p->b.data, count * sizeof(double)) : OXP_OK;
}

oxp_status device_product(device *d, const cpu *host, const product *p)
{
    if (p->on_device) {
        OXP_TRY(run_pieces((piece){d, host, p, p->b.data}));
        return finish_on_device(d, p);
    }
    if (p->batches == 0 || p->m == 0 || p->n == 0 || p->k == 0)
        return cpu_product(host, p); /* there is nothing to multiply */
    block *images = NULL;
    oxp_status status = p->patches ? send_images(&images, d, p) : OXP_OK;
    piece whole = {d, host, p, images ? images->data : NULL};
    status = status ? status : run_pieces(whole);
    whole.absolute = true;
    if (!status && p->magnitude)
        status = run_pieces(whole);
    block_unref(images);
    return status;
}
