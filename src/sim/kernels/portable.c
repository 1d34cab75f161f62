/* The tier for any CPU, in plain C and libm. */
#include <math.h>

#define KERNEL
#ifdef FP_FAST_FMA
#define MULTIPLY_ADD(a, b, c) fma(a, b, c)
#else
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif
#define FLOATS_MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#define FLOAT_LANES 4
#define DRAFT_PART_ROWS 4
#define TILE_ROWS 4
#define TILE_COLUMNS 4

#include "sim/kernels/loops.h"

static void tile_f64_4x4(const tile *t)
{
    double sums[TILE_ROWS][TILE_COLUMNS] = {0};
    for (size_t r = 0; r < t->rows; r++)
        for (size_t j = 0; j < t->columns; j++)
            sums[r][j] = t->start ? t->start[r] : t->c[r * t->c_stride + j];
    for (size_t p = 0; p < t->depth; p++)
        for (size_t r = 0; r < TILE_ROWS; r++)
#pragma omp simd
            for (size_t j = 0; j < TILE_COLUMNS; j++)
                sums[r][j] =
                    MULTIPLY_ADD(t->a[r * t->a_stride + p], t->b[p * TILE_COLUMNS + j], sums[r][j]);
    for (size_t r = 0; r < t->rows; r++)
        for (size_t j = 0; j < t->columns; j++)
            t->c[r * t->c_stride + j] = t->round_float32 ? (float)sums[r][j] : sums[r][j];
}

static void tile_f32_4x8(const rough_tile *t)
{
    enum {
        COLUMNS = 2 * TILE_COLUMNS
    };
    float sums[TILE_ROWS][COLUMNS] = {0};
    for (size_t p = 0; p < t->depth; p++)
        for (size_t r = 0; r < TILE_ROWS; r++)
#pragma omp simd
            for (size_t j = 0; j < COLUMNS; j++)
                sums[r][j] += t->a[r * LEFT_STRIDE + p] * t->b[p * COLUMNS + j];
    for (size_t r = 0; r < t->rows; r++) {
        double *c = t->c + r * t->c_stride;
        for (size_t j = 0; j < t->columns; j++)
            c[j] = (t->start ? t->start[r] : c[j]) + sums[r][j];
    }
}

static void stencil(double *out, const double *in, size_t count, const size_t *offsets,
                    const double *weights, size_t taps, double start)
{
    for (size_t i = 0; i < count; i++)
        out[i] = start;
    for (size_t t = 0; t < taps; t++)
        add_multiple(out, weights[t], in + offsets[t], count);
}

static double sigmoid(double x)
{
    double small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

#define ON_ARRAY(function)                                                  \
    static void function##_all(double *out, const double *in, size_t count) \
    {                                                                       \
        for (size_t i = 0; i < count; i++)                                  \
            out[i] = function(in[i]);                                       \
    }
ON_ARRAY(exp)
ON_ARRAY(erf)
ON_ARRAY(tanh)
ON_ARRAY(sigmoid)

const kernel_set kernels_portable = {
    .tier = TIER_PORTABLE,
    .tile_rows = TILE_ROWS,
    .tile_columns = TILE_COLUMNS,
    .block_columns = 96,
    .tile = tile_f64_4x4,
    .rough_tile = tile_f32_4x8,
    .copy_runs = copy_runs,
    .stencil = stencil,
    SHARED_KERNELS,
};
