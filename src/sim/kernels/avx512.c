/* The tier for AVX-512. */
#include "sim/kernels/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define KERNEL __attribute__((target("avx2,fma,bmi2,avx512f,avx512dq,avx512vl")))
#define INLINED KERNEL static inline __attribute__((always_inline))
#define MULTIPLY_ADD(a, b, c) fma(a, b, c)
#define MASKED_COPIES
#define FLOATS_MULTIPLY_ADD(a, b, c) _mm512_fmadd_ps(a, b, c)
#define FLOAT_LANES 16
#define DRAFT_PART_ROWS 8
#define TILE_ROWS 8
#define TILE_VECTORS 3
#define TILE_COLUMNS 24
#define LANES 8
#define UNROLLED _Pragma("GCC unroll 8")

#include "sim/kernels/elementary.h"
#include "sim/kernels/loops.h"

/* Selects the lanes from `first` on that lie below `count`, which is at most 255. */
INLINED __mmask8 lanes_below(size_t count, size_t first)
{
    return (__mmask8)(_bzhi_u64(~(uint64_t)0, count) >> first);
}

INLINED void step_f64(__m512d sums[TILE_ROWS][TILE_VECTORS], const double *a, size_t a_stride,
                      const double *b, size_t vectors)
{
    UNROLLED
    for (size_t r = 0; r < TILE_ROWS; r++) {
        __m512d factor = _mm512_set1_pd(a[r * a_stride]);
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            sums[r][v] = _mm512_fmadd_pd(factor, _mm512_load_pd(b + v * LANES), sums[r][v]);
    }
}

INLINED void tile_f64(const tile *given, size_t vectors)
{
    const tile t = *given;
    __m512d sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (size_t r = 0; r < TILE_ROWS; r++) {
        const double *c = t.c + (r < t.rows ? r : 0) * t.c_stride;
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            sums[r][v] =
                t.start ? _mm512_set1_pd(t.start[r])
                        : _mm512_maskz_loadu_pd(lanes_below(t.columns, v * LANES), c + v * LANES);
    }
    const double *a = t.a, *b = t.b;
    for (size_t p = 0; p < t.ahead.count; p++, a++, b += TILE_COLUMNS) {
        _mm_prefetch(t.ahead.lines[p], _MM_HINT_T1);
        step_f64(sums, a, t.a_stride, b, vectors);
    }
    for (const double *end = t.a + t.depth; a < end; a++, b += TILE_COLUMNS)
        step_f64(sums, a, t.a_stride, b, vectors);
    UNROLLED
    for (size_t r = 0; r < TILE_ROWS; r++) {
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            __m512d c = t.round_float32 ? _mm512_cvtps_pd(_mm512_cvtpd_ps(sums[r][v])) : sums[r][v];
            if (r < t.rows)
                _mm512_mask_storeu_pd(t.c + r * t.c_stride + v * LANES,
                                      lanes_below(t.columns, v * LANES), c);
        }
    }
}

KERNEL static void tile_f64_8x24(const tile *t)
{
    if (t->columns > 2 * LANES)
        tile_f64(t, 3);
    else if (t->columns > LANES)
        tile_f64(t, 2);
    else
        tile_f64(t, 1);
}

INLINED void add_rough(const rough_tile *t, size_t r, size_t first, __m256 part)
{
    double *c = t->c + r * t->c_stride + first;
    __mmask8 lanes = lanes_below(t->columns, first);
    __m512d before = t->start ? _mm512_set1_pd(t->start[r]) : _mm512_maskz_loadu_pd(lanes, c);
    _mm512_mask_storeu_pd(c, lanes, _mm512_add_pd(before, _mm512_cvtps_pd(part)));
}

INLINED void tile_f32(const rough_tile *given, size_t vectors)
{
    const rough_tile t = *given;
    __m512 sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (size_t r = 0; r < t.rows; r++)
        for (size_t j = 0; j < t.columns; j += LANES)
            _mm_prefetch(t.c + r * t.c_stride + j, _MM_HINT_T0);
    const float *b = t.b;
    for (const float *a = t.a; a < t.a + t.depth; a++, b += 2 * TILE_COLUMNS) {
        UNROLLED
        for (size_t r = 0; r < TILE_ROWS; r++) {
            __m512 factor = _mm512_set1_ps(a[r * LEFT_STRIDE]);
            UNROLLED
            for (size_t v = 0; v < vectors; v++)
                sums[r][v] = _mm512_fmadd_ps(factor, _mm512_load_ps(b + 2 * v * LANES), sums[r][v]);
        }
    }
    UNROLLED
    for (size_t r = 0; r < TILE_ROWS; r++) {
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            if (r >= t.rows)
                continue;
            add_rough(&t, r, 2 * v * LANES, _mm512_castps512_ps256(sums[r][v]));
            add_rough(&t, r, (2 * v + 1) * LANES, _mm512_extractf32x8_ps(sums[r][v], 1));
        }
    }
}

KERNEL static void tile_f32_8x48(const rough_tile *t)
{
    if (t->columns > 4 * LANES)
        tile_f32(t, 3);
    else if (t->columns > 2 * LANES)
        tile_f32(t, 2);
    else
        tile_f32(t, 1);
}

KERNEL static void deal_float32(double *out, size_t panel_stride, const loose_float *in,
                                size_t count)
{
    for (size_t j = 0; j < count; j += TILE_COLUMNS, out += panel_stride) {
        UNROLLED
        for (size_t i = 0; i < TILE_COLUMNS; i += LANES) {
            __m256 part = _mm256_maskz_loadu_ps(lanes_below(count - j, i), in + j + i);
            _mm512_store_pd(out + i, _mm512_cvtps_pd(part));
        }
    }
}

KERNEL static void deal_float64(double *out, size_t panel_stride, const loose_double *in,
                                size_t count)
{
    for (size_t j = 0; j < count; j += TILE_COLUMNS, out += panel_stride) {
        UNROLLED
        for (size_t i = 0; i < TILE_COLUMNS; i += LANES)
            _mm512_store_pd(out + i, _mm512_maskz_loadu_pd(lanes_below(count - j, i), in + j + i));
    }
}

/* Up to LANES elements, `step` apart, without touching any past the last. */
INLINED __m512d load_stepping(const double *in, size_t count, size_t step)
{
    if (step == 1)
        return _mm512_maskz_loadu_pd(lanes_below(count, 0), in);
    return _mm512_permutex2var_pd(
        _mm512_maskz_loadu_pd(lanes_below(2 * count - 1, 0), in),
        _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14),
        _mm512_maskz_loadu_pd(lanes_below(2 * count - 1, LANES), in + LANES));
}

INLINED void copy_runs_stepping(double *out, const double *in, const copy_run *runs, size_t count,
                                size_t step)
{
    for (size_t r = 0; r < count; r++) {
        const copy_run run = runs[r];
        for (size_t i = 0; i < run.count; i += LANES) {
            size_t part = run.count - i < LANES ? run.count - i : LANES;
            __m512d values = run.from < 0 ? _mm512_setzero_pd()
                                          : load_stepping(in + run.from + i * step, part, step);
            _mm512_mask_storeu_pd(out + run.to + i, lanes_below(part, 0), values);
        }
    }
}

KERNEL static void copy_runs_masked(double *out, const double *in, const copy_run *runs,
                                    size_t count, size_t step)
{
    if (step == 1)
        copy_runs_stepping(out, in, runs, count, 1);
    else if (step == 2)
        copy_runs_stepping(out, in, runs, count, 2);
    else
        copy_runs(out, in, runs, count, step);
}

KERNEL static void copy_float_runs(float *out, const loose_float *in, const copy_run *runs,
                                   size_t count, size_t step)
{
    for (size_t r = 0; r < count; r++) {
        const copy_run run = runs[r];
        for (size_t i = 0; (step == 1 || run.from < 0) && i < run.count; i += FLOAT_LANES) {
            __mmask16 lanes = (__mmask16)_bzhi_u32(~0U, run.count - i);
            __m512 values = run.from < 0 ? _mm512_setzero_ps()
                                         : _mm512_maskz_loadu_ps(lanes, in + run.from + i);
            _mm512_mask_storeu_ps(out + run.to + i, lanes, values);
        }
        for (size_t i = 0; step != 1 && run.from >= 0 && i < run.count; i++)
            out[run.to + i] = in[run.from + i * step];
    }
}

KERNEL static void stencil(double *out, const double *in, size_t count, const size_t *offsets,
                           const double *weights, size_t taps, double start)
{
    for (size_t i = 0; i < count; i += STENCIL_STEP, in += STENCIL_STEP) {
        __m512d s0 = _mm512_set1_pd(start), s1 = s0, s2 = s0, s3 = s0;
        for (size_t t = 0; t < taps; t++) {
            const double *at = in + offsets[t];
            __m512d weight = _mm512_set1_pd(weights[t]);
            s0 = _mm512_fmadd_pd(weight, _mm512_loadu_pd(at), s0);
            s1 = _mm512_fmadd_pd(weight, _mm512_loadu_pd(at + LANES), s1);
            s2 = _mm512_fmadd_pd(weight, _mm512_loadu_pd(at + 2 * LANES), s2);
            s3 = _mm512_fmadd_pd(weight, _mm512_loadu_pd(at + 3 * LANES), s3);
        }
        _mm512_storeu_pd(out + i, s0);
        _mm512_storeu_pd(out + i + LANES, s1);
        _mm512_storeu_pd(out + i + 2 * LANES, s2);
        _mm512_storeu_pd(out + i + 3 * LANES, s3);
    }
}

const kernel_set kernels_avx512 = {
    .tier = TIER_AVX512,
    .tile_rows = TILE_ROWS,
    .tile_columns = TILE_COLUMNS,
    .block_columns = MAX_BLOCK_COLUMNS,
    .tile = tile_f64_8x24,
    .rough_tile = tile_f32_8x48,
    .copy_runs = copy_runs_masked,
    .stencil = stencil,
    SHARED_KERNELS,
};
#endif
