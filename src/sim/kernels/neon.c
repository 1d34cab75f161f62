/* The tier for NEON, which every aarch64 CPU has. A tile's sums fill 24 of its 32 registers. */
#include "sim/kernels/kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define KERNEL
#define MULTIPLY_ADD(a, b, c) fma(a, b, c)
#define FLOATS_MULTIPLY_ADD(a, b, c) vfmaq_f32(c, a, b)
#define FLOAT_LANES 4
#define DRAFT_PART_ROWS 8
#define TILE_ROWS 4
#define TILE_VECTORS 6
#define TILE_COLUMNS 12
#define LANES 2
#define UNROLLED _Pragma("GCC unroll 16")

#include "sim/kernels/elementary.h"
#include "sim/kernels/loops.h"

static inline float64x2_t load_part(const double *row, size_t first, size_t count)
{
    if (first + LANES <= count)
        return vld1q_f64(row + first);
    return vdupq_n_f64(first < count ? row[first] : 0);
}

static inline void store_part(double *row, size_t first, size_t count, float64x2_t value)
{
    if (first + LANES <= count)
        vst1q_f64(row + first, value);
    else if (first < count)
        row[first] = vgetq_lane_f64(value, 0);
}

static void tile_f64_4x12(const tile *given)
{
    const tile t = *given;
    float64x2_t sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED for (size_t r = 0; r < TILE_ROWS; r++)
    {
        UNROLLED for (size_t v = 0; v < TILE_VECTORS; v++) sums[r][v] =
            t.start      ? vdupq_n_f64(t.start[r])
            : r < t.rows ? load_part(t.c + r * t.c_stride, v * LANES, t.columns)
                         : vdupq_n_f64(0);
    }
    for (size_t p = 0; p < t.depth; p++) {
        if (p < t.ahead.count)
            __builtin_prefetch(t.ahead.lines[p], 0, 2);
        UNROLLED for (size_t v = 0; v < TILE_VECTORS; v++)
        {
            float64x2_t b = vld1q_f64(t.b + p * TILE_COLUMNS + v * LANES);
            UNROLLED for (size_t r = 0; r < TILE_ROWS; r++) sums[r][v] =
                vfmaq_n_f64(sums[r][v], b, t.a[r * t.a_stride + p]);
        }
    }
    UNROLLED for (size_t r = 0; r < TILE_ROWS; r++)
    {
        UNROLLED for (size_t v = 0; v < TILE_VECTORS; v++)
        {
            float64x2_t c = t.round_float32 ? vcvt_f64_f32(vcvt_f32_f64(sums[r][v])) : sums[r][v];
            if (r < t.rows)
                store_part(t.c + r * t.c_stride, v * LANES, t.columns, c);
        }
    }
}

static inline void add_rough(const rough_tile *t, size_t r, size_t first, float32x2_t part)
{
    double *c = t->c + r * t->c_stride;
    float64x2_t before = t->start ? vdupq_n_f64(t->start[r]) : load_part(c, first, t->columns);
    store_part(c, first, t->columns, vaddq_f64(before, vcvt_f64_f32(part)));
}

static void tile_f32_4x24(const rough_tile *given)
{
    const rough_tile t = *given;
    float32x4_t sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (size_t p = 0; p < t.depth; p++) {
        UNROLLED for (size_t v = 0; v < TILE_VECTORS; v++)
        {
            float32x4_t b = vld1q_f32(t.b + 2 * (p * TILE_COLUMNS + v * LANES));
            UNROLLED for (size_t r = 0; r < TILE_ROWS; r++) sums[r][v] =
                vfmaq_n_f32(sums[r][v], b, t.a[r * LEFT_STRIDE + p]);
        }
    }
    UNROLLED for (size_t r = 0; r < TILE_ROWS; r++)
    {
        UNROLLED for (size_t v = 0; v < TILE_VECTORS; v++)
        {
            if (r >= t.rows)
                continue;
            add_rough(&t, r, 2 * v * LANES, vget_low_f32(sums[r][v]));
            add_rough(&t, r, (2 * v + 1) * LANES, vget_high_f32(sums[r][v]));
        }
    }
}

static void stencil(double *out, const double *in, size_t count, const size_t *offsets,
                    const double *weights, size_t taps, double start)
{
    enum {
        VECTORS = STENCIL_STEP / LANES
    };
    for (size_t i = 0; i < count; i += STENCIL_STEP) {
        float64x2_t sums[VECTORS];
        UNROLLED for (size_t v = 0; v < VECTORS; v++) sums[v] = vdupq_n_f64(start);
        for (size_t t = 0; t < taps; t++) {
            UNROLLED for (size_t v = 0; v < VECTORS; v++) sums[v] =
                vfmaq_n_f64(sums[v], vld1q_f64(in + offsets[t] + i + v * LANES), weights[t]);
        }
        UNROLLED for (size_t v = 0; v < VECTORS; v++) vst1q_f64(out + i + v * LANES, sums[v]);
    }
}

const kernel_set kernels_neon = {
    .tier = TIER_NEON,
    .tile_rows = TILE_ROWS,
    .tile_columns = TILE_COLUMNS,
    .block_columns = 120,
    .tile = tile_f64_4x12,
    .rough_tile = tile_f32_4x24,
    .copy_runs = copy_runs,
    .stencil = stencil,
    SHARED_KERNELS,
};
#endif
