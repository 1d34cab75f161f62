/* The tier for AVX2 with FMA. */
#include "sim/kernels/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define KERNEL __attribute__((target("avx2,fma")))
#define MULTIPLY_ADD(a, b, c) fma(a, b, c)
#define FLOATS_MULTIPLY_ADD(a, b, c) _mm256_fmadd_ps(a, b, c)
#define FLOAT_LANES 8
#define DRAFT_PART_ROWS 4
#define TILE_ROWS 4
#define TILE_VECTORS 3
#define TILE_COLUMNS 12
#define LANES 4
#define UNROLLED _Pragma("GCC unroll 8")

#include "sim/kernels/elementary.h"
#include "sim/kernels/loops.h"

/* Selects the lanes from `first` on that lie below `count`. */
KERNEL static inline __m256i lanes_below(size_t count, size_t first)
{
    return _mm256_cmpgt_epi64(_mm256_set1_epi64x((int64_t)count - (int64_t)first),
                              _mm256_setr_epi64x(0, 1, 2, 3));
}

/* Masked moves are slow on some of these CPUs, so whole vectors go without. */
KERNEL static inline __m256d load_part(const double *row, size_t first, size_t count)
{
    return first + LANES <= count ? _mm256_loadu_pd(row + first)
                                  : _mm256_maskload_pd(row + first, lanes_below(count, first));
}

KERNEL static inline void store_part(double *row, size_t first, size_t count, __m256d value)
{
    if (first + LANES <= count)
        _mm256_storeu_pd(row + first, value);
    else
        _mm256_maskstore_pd(row + first, lanes_below(count, first), value);
}

KERNEL static void tile_f64_4x12(const tile *given)
{
    const tile t = *given;
    __m256d sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED for (size_t r = 0; r < TILE_ROWS; r++)
    {
        UNROLLED for (size_t v = 0; v < TILE_VECTORS; v++) sums[r][v] =
            t.start      ? _mm256_set1_pd(t.start[r])
            : r < t.rows ? load_part(t.c + r * t.c_stride, v * LANES, t.columns)
                         : _mm256_setzero_pd();
    }
    for (size_t p = 0; p < t.depth; p++) {
        if (p < t.ahead.count)
            _mm_prefetch(t.ahead.lines[p], _MM_HINT_T1);
        UNROLLED for (size_t r = 0; r < TILE_ROWS; r++)
        {
            __m256d a = _mm256_set1_pd(t.a[r * t.a_stride + p]);
            UNROLLED for (size_t v = 0; v < TILE_VECTORS; v++) sums[r][v] =
                _mm256_fmadd_pd(a, _mm256_load_pd(t.b + p * TILE_COLUMNS + v * LANES), sums[r][v]);
        }
    }
    UNROLLED for (size_t r = 0; r < TILE_ROWS; r++)
    {
        UNROLLED for (size_t v = 0; v < TILE_VECTORS; v++)
        {
            __m256d c = t.round_float32 ? _mm256_cvtps_pd(_mm256_cvtpd_ps(sums[r][v])) : sums[r][v];
            if (r < t.rows)
                store_part(t.c + r * t.c_stride, v * LANES, t.columns, c);
        }
    }
}

KERNEL static inline void add_rough(const rough_tile *t, size_t r, size_t first, __m128 part)
{
    double *c = t->c + r * t->c_stride;
    __m256d before = t->start ? _mm256_set1_pd(t->start[r]) : load_part(c, first, t->columns);
    store_part(c, first, t->columns, _mm256_add_pd(before, _mm256_cvtps_pd(part)));
}

KERNEL static void tile_f32_4x24(const rough_tile *given)
{
    const rough_tile t = *given;
    __m256 sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (size_t p = 0; p < t.depth; p++) {
        UNROLLED for (size_t r = 0; r < TILE_ROWS; r++)
        {
            __m256 a = _mm256_set1_ps(t.a[r * LEFT_STRIDE + p]);
            UNROLLED for (size_t v = 0; v < TILE_VECTORS; v++) sums[r][v] = _mm256_fmadd_ps(
                a, _mm256_load_ps(t.b + 2 * (p * TILE_COLUMNS + v * LANES)), sums[r][v]);
        }
    }
    UNROLLED for (size_t r = 0; r < TILE_ROWS; r++)
    {
        UNROLLED for (size_t v = 0; v < TILE_VECTORS; v++)
        {
            if (r >= t.rows)
                continue;
            add_rough(&t, r, 2 * v * LANES, _mm256_castps256_ps128(sums[r][v]));
            add_rough(&t, r, (2 * v + 1) * LANES, _mm256_extractf128_ps(sums[r][v], 1));
        }
    }
}

KERNEL static void stencil(double *out, const double *in, size_t count, const size_t *offsets,
                           const double *weights, size_t taps, double start)
{
    enum {
        VECTORS = STENCIL_STEP / LANES
    };
    for (size_t i = 0; i < count; i += STENCIL_STEP) {
        __m256d sums[VECTORS];
        UNROLLED for (size_t v = 0; v < VECTORS; v++) sums[v] = _mm256_set1_pd(start);
        for (size_t t = 0; t < taps; t++) {
            UNROLLED for (size_t v = 0; v < VECTORS; v++) sums[v] =
                _mm256_fmadd_pd(_mm256_set1_pd(weights[t]),
                                _mm256_loadu_pd(in + offsets[t] + i + v * LANES), sums[v]);
        }
        UNROLLED for (size_t v = 0; v < VECTORS; v++)
            _mm256_storeu_pd(out + i + v * LANES, sums[v]);
    }
}

const kernel_set kernels_avx2 = {
    .tier = TIER_AVX2,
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
