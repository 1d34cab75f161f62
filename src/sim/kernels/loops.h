/* The kernels that are plain C on every tier, for the compiler to vectorise. A tier's file first
 * defines KERNEL (the target attribute), MULTIPLY_ADD and TILE_COLUMNS, and MASKED_COPIES if it
 * deals rows out by itself. */
#ifndef OXP_SIM_KERNELS_LOOPS_H
#define OXP_SIM_KERNELS_LOOPS_H

#include "sim/kernels/draft.h"
#include <math.h>
#include <string.h>

#define SUM_PARTS 8
#define DOT_PARTS 32

KERNEL static void widen_float32(double *restrict out, const loose_float *restrict in, size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = in[i];
}

KERNEL static void round_float32(double *out, const double *in, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = (float)in[i];
}

KERNEL static void absolute(double *out, const double *in, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = fabs(in[i]);
}

/* 2^-60 to 2^50: a product is then a normal float32, and so is a sum of BLOCK_DEPTH of them. */
KERNEL static inline int64_t too_extreme(double size)
{
    return (int64_t)(size != 0) & ((int64_t)(size < 0x1p-60) | (int64_t) !(size <= 0x1p50));
}

KERNEL static bool roughen_row(float *restrict out, const double *restrict in, size_t count)
{
    int64_t extreme = 0;
    for (size_t i = 0; i < count; i++) {
        extreme |= too_extreme(fabs(in[i]));
        out[i] = (float)fabs(in[i]);
    }
    return !extreme;
}

KERNEL static bool roughen_panels(float *restrict out, const double *left, const double *right,
                                  size_t depth)
{
    const double *panels[2] = {left, right};
    float rough[BLOCK_DEPTH * TILE_COLUMNS];
    bool fits = true;
    for (size_t side = 0; side < 2; side++) {
        fits &= roughen_row(rough, panels[side], depth * TILE_COLUMNS);
        for (size_t p = 0; p < depth; p++)
            memcpy(out + (2 * p + side) * TILE_COLUMNS, rough + p * TILE_COLUMNS,
                   TILE_COLUMNS * sizeof *out);
    }
    return fits;
}

KERNEL static inline double add_parts(double *parts, size_t count)
{
    for (size_t half = count / 2; half > 0; half /= 2)
        for (size_t i = 0; i < half; i++)
            parts[i] += parts[i + half];
    return parts[0];
}

KERNEL static double sum(const double *in, size_t count)
{
    double parts[SUM_PARTS] = {0};
    for (; count >= SUM_PARTS; count -= SUM_PARTS, in += SUM_PARTS)
#pragma omp simd
        for (size_t i = 0; i < SUM_PARTS; i++)
            parts[i] += in[i];
    for (size_t i = 0; i < count; i++)
        parts[i] += in[i];
    return add_parts(parts, SUM_PARTS);
}

KERNEL static double dot(const double *a, const double *b, size_t count)
{
    double parts[DOT_PARTS] = {0};
    for (; count >= DOT_PARTS; count -= DOT_PARTS, a += DOT_PARTS, b += DOT_PARTS)
#pragma omp simd
        for (size_t i = 0; i < DOT_PARTS; i++)
            parts[i] = MULTIPLY_ADD(a[i], b[i], parts[i]);
    for (size_t i = 0; i < count; i++)
        parts[i] = MULTIPLY_ADD(a[i], b[i], parts[i]);
    return add_parts(parts, DOT_PARTS);
}

KERNEL static inline double larger_or_nan(double a, double b)
{
    return ((a > b) | (a != a)) ? a : b;
}

KERNEL static double maximum(const double *in, size_t count)
{
    double parts[SUM_PARTS], largest = -INFINITY;
    for (size_t i = 0; i < SUM_PARTS; i++)
        parts[i] = -INFINITY;
    for (; count >= SUM_PARTS; count -= SUM_PARTS, in += SUM_PARTS)
#pragma omp simd
        for (size_t i = 0; i < SUM_PARTS; i++)
            parts[i] = larger_or_nan(in[i], parts[i]);
    for (size_t i = 0; i < SUM_PARTS; i++)
        largest = larger_or_nan(i < count ? larger_or_nan(in[i], parts[i]) : parts[i], largest);
    return largest;
}

KERNEL static void add_multiple(double *restrict out, double factor, const double *restrict in,
                                size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = MULTIPLY_ADD(factor, in[i], out[i]);
}

#ifndef MASKED_COPIES
KERNEL static void deal_float32(double *restrict out, size_t panel_stride,
                                const loose_float *restrict in, size_t count)
{
    for (; count >= TILE_COLUMNS; count -= TILE_COLUMNS, in += TILE_COLUMNS, out += panel_stride)
#pragma omp simd
        for (size_t i = 0; i < TILE_COLUMNS; i++)
            out[i] = in[i];
    for (size_t i = 0; count && i < TILE_COLUMNS; i++)
        out[i] = i < count ? in[i] : 0;
}

KERNEL static void deal_float64(double *restrict out, size_t panel_stride,
                                const loose_double *restrict in, size_t count)
{
    for (; count >= TILE_COLUMNS; count -= TILE_COLUMNS, in += TILE_COLUMNS, out += panel_stride)
        memcpy(out, in, TILE_COLUMNS * sizeof *out);
    for (size_t i = 0; count && i < TILE_COLUMNS; i++)
        out[i] = i < count ? in[i] : 0;
}

KERNEL static void copy_float_runs(float *restrict out, const loose_float *restrict in,
                                   const copy_run *runs, size_t count, size_t step)
{
    for (const copy_run *run = runs; run < runs + count; run++) {
        if (run->from < 0)
            memset(out + run->to, 0, run->count * sizeof *out);
        else if (step == 1)
            memcpy(out + run->to, in + run->from, run->count * sizeof *out);
        for (size_t i = 0; run->from >= 0 && step != 1 && i < run->count; i++)
            out[run->to + i] = in[run->from + i * step];
    }
}
#endif

KERNEL static void copy_runs(double *restrict out, const double *restrict in, const copy_run *runs,
                             size_t count, size_t step)
{
    for (const copy_run *run = runs; run < runs + count; run++)
        for (size_t i = 0; i < run->count; i++)
            out[run->to + i] = run->from < 0 ? 0 : in[run->from + i * step];
}

/* The entries that every tier spells alike. */
#define SHARED_KERNELS                                                                    \
    .widen_float32 = widen_float32, .round_float32 = round_float32, .absolute = absolute, \
    .roughen_row = roughen_row, .roughen_panels = roughen_panels, .sum = sum, .dot = dot, \
    .max = maximum, .add_multiple = add_multiple, .deal_float32 = deal_float32,           \
    .deal_float64 = deal_float64, .exp = exp_all, .erf = erf_all, .tanh = tanh_all,       \
    .sigmoid = sigmoid_all, .draft_tile = draft, .copy_float_runs = copy_float_runs

#endif
