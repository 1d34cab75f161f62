/* Convolution of one channel at a time, in one or two dimensions.
 *
 * The plane is copied into a zero-padded grid for each phase of the stride. All grids and the
 * result have the same pitch, so a tap is then one offset for the whole plane, and the vectors run
 * on across the ends of the rows, however short those are. */
#include "sim/kernels/gemm.h"

#include <math.h>
#include <string.h>

#define MOST_FILTERS 4 /* for each channel; more fill a tile of the packed product */
#define MOST_TAPS 1024
#define MOST_PHASES 4 /* along an axis */

typedef struct grid_plan {
    const kernel_set *kernels;
    const product *p;
    sliding_axis down, across;
    size_t pitch, grid_size;
    size_t grids_size, result_size;
    size_t offsets[MOST_TAPS];
    copy_run *gather, *compact; /* from the plane to the grids, and from the result to the output */
    size_t gather_count;
    double *scratch;
} grid_plan;

static size_t grid_extent(const sliding_axis *axis)
{
    return axis->output + (axis->kernel - 1) * axis->dilation / axis->stride;
}

static sliding_axis axis_down(const sliding *s)
{
    return s->rank == 2 ? s->axes[0] : (sliding_axis){1, 1, 1, 1, 1, 0, 0};
}

bool depthwise_applies(const product *p)
{
    const sliding *s = p->patches;
    if (!s || s->rank > 2 || p->k != s->kernel_count || p->k > MOST_TAPS || p->m > MOST_FILTERS ||
        p->column_bias)
        return false;
    sliding_axis down = axis_down(s), across = s->axes[s->rank - 1];
    if (down.stride > MOST_PHASES || across.stride > MOST_PHASES)
        return false;
    /* A wide dilation would make the grids mostly padding. */
    double grid = (double)grid_extent(&down) * (double)grid_extent(&across);
    return grid <= 16.0 * (double)p->n + 1024 && grid < 0x1p26;
}

static void plan_copies(grid_plan *pl)
{
    const sliding_axis *down = &pl->down, *across = &pl->across;
    size_t tap = 0;
    for (int64_t y = 0; y < down->kernel * down->dilation; y += down->dilation)
        for (int64_t x = 0; x < across->kernel * across->dilation; x += across->dilation)
            pl->offsets[tap++] =
                (y % down->stride * across->stride + x % across->stride) * pl->grid_size +
                y / down->stride * pl->pitch + x / across->stride;

    for (int64_t phase = 0; phase < down->stride * across->stride; phase++) {
        int64_t top = phase / across->stride - down->pad_begin;
        int64_t left = phase % across->stride - across->pad_begin;
        span rows = span_inside(top, down->stride, (int64_t)grid_extent(down), down->input);
        span columns = span_inside(left, across->stride, (int64_t)pl->pitch, across->input);
        for (int64_t y = rows.begin; y < rows.end; y++)
            pl->gather[pl->gather_count++] = (copy_run){
                (top + y * down->stride) * across->input + left + columns.begin * across->stride,
                phase * pl->grid_size + y * pl->pitch + columns.begin, columns.end - columns.begin};
    }
    for (int64_t y = 0; y < down->output; y++)
        pl->compact[y] = (copy_run){y * (int64_t)pl->pitch, y * across->output, across->output};
}

static void filter_plane(const grid_plan *pl, double *grids, size_t batch, bool absolute)
{
    const product *p = pl->p;
    const kernel_set *kernels = pl->kernels;
    const double *bias = product_row_bias(p, batch);
    double weights[MOST_TAPS], *result = grids + pl->grids_size;
    for (size_t f = 0; f < p->m; f++) {
        matrix_read(weights, kernels, &p->a, layout_start(&p->a.at, batch) + f * p->a.at.row_stride,
                    p->a.at.column_stride, p->k);
        double start = bias ? bias[f] : 0;
        if (absolute)
            kernels->absolute(weights, weights, p->k);
        kernels->stencil(result, grids, pl->result_size, pl->offsets, weights, p->k,
                         absolute ? fabs(start) : start);
        if (p->round_float32 && !absolute)
            kernels->round_float32(result, result, pl->result_size);
        double *out = absolute ? p->magnitude : p->c;
        kernels->copy_runs(out + layout_start(&p->c_at, batch) + f * p->c_at.row_stride, result,
                           pl->compact, pl->down.output, 1);
    }
}

static void filter_planes(void *context, size_t begin, size_t end, size_t worker)
{
    const grid_plan *pl = context;
    const product *p = pl->p;
    double *grids = pl->scratch + worker * (pl->grids_size + pl->result_size);
    memset(grids, 0, pl->grids_size * sizeof *grids);
    for (size_t batch = begin; batch < end; batch++) {
        pl->kernels->copy_runs(grids, (const double *)p->b.data + layout_start(&p->b.at, batch),
                               pl->gather, pl->gather_count, pl->across.stride);
        filter_plane(pl, grids, batch, false);
        if (p->magnitude) {
            pl->kernels->absolute(grids, grids, pl->grids_size);
            filter_plane(pl, grids, batch, true);
        }
    }
}

oxp_status depthwise_product(const cpu *on, const product *p)
{
    const sliding *s = p->patches;
    grid_plan pl = {on->kernels, p, axis_down(s), s->axes[s->rank - 1]};
    size_t phases = pl.down.stride * pl.across.stride, grid_rows = grid_extent(&pl.down);
    pl.pitch = grid_extent(&pl.across);
    pl.grid_size = round_up(grid_rows * pl.pitch, 8);
    pl.grids_size = phases * pl.grid_size + STENCIL_STEP;
    pl.result_size = round_up((pl.down.output - 1) * pl.pitch + pl.across.output, STENCIL_STEP);

    size_t grain = divide_up(WORTH_A_THREAD, p->m * p->n * p->k);
    thread_pool *pool = p->batches > grain ? on->pool : NULL;
    size_t doubles = pool_size(pool) * (pl.grids_size + pl.result_size);
    size_t runs = (phases + 1) * grid_rows;
    block *scratch;
    OXP_TRY(block_new(&scratch, on->cache, doubles * sizeof(double) + runs * sizeof(copy_run)));
    pl.scratch = scratch->data;
    pl.compact = (copy_run *)(pl.scratch + doubles);
    pl.gather = pl.compact + grid_rows;
    plan_copies(&pl);
    pool_for(pool, p->batches, grain, filter_planes, &pl);
    block_unref(scratch);
    return OXP_OK;
}
