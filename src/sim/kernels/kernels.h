/* The innermost loops, as a table for each CPU tier. Every tier adds in the same order, so those
 * that have a fused multiply-add give the same bits. */
#ifndef OXP_SIM_KERNELS_KERNELS_H
#define OXP_SIM_KERNELS_KERNELS_H

#include "sim/kernels/tier.h"
#include "sim/kernels/vmath.h"
#include <stdbool.h>
#include <stdint.h>

#define CACHE_LINE 64
#define MAX_TILE_ROWS 8
#define MAX_BLOCK_COLUMNS 240
#define BLOCK_DEPTH 256
/* Between the rows of a packed left operand. Not a power of two, to spread them over the cache. */
#define LEFT_STRIDE (BLOCK_DEPTH + 16)

/* Memory that a tile fetches into the cache for its successors, a line for each step of depth. */
typedef struct prefetch_list {
    const char *const *lines;
    size_t count;
} prefetch_list;

/* One register tile of a product. `a` holds tile_rows rows, and `b` holds
 * `depth` rows of tile_columns, aligned to a vector. Both are filled up with zeros. */
typedef struct tile {
    const double *a, *b;
    double *c;
    size_t a_stride, c_stride;
    size_t rows, columns, depth;
    const double *start; /* what each of tile_rows rows starts from; NULL to go on from `c` */
    bool round_float32;
    prefetch_list ahead;
} tile;

/* The same in float32 and twice as wide, with the rows of `a` LEFT_STRIDE apart. It sums from zero,
 * then adds `start` or `c`. */
typedef struct rough_tile {
    const float *a, *b;
    double *c;
    size_t c_stride;
    size_t rows, columns, depth;
    const double *start;
} rough_tile;

/* out[to + i] = in[from + i * step] for i below `count`; zeros where `from` is negative. */
typedef struct copy_run {
    int64_t from;
    uint32_t to, count;
} copy_run;

/* Stored floating elements may be unaligned. */
typedef float loose_float __attribute__((aligned(1), may_alias));
typedef double loose_double __attribute__((aligned(1), may_alias));

#define DRAFT_ROWS 8
#define DRAFT_COLUMNS 48
#define DRAFT_RUNS 8

/* A tile of a product in float32, over its whole depth, whose rounding is bounded. It adds `run`
 * terms at a time, then DRAFT_RUNS such sums, and the rest in float64. */
typedef struct draft_tile {
    const loose_float *a[DRAFT_ROWS];
    const float *b; /* `depth` rows of DRAFT_COLUMNS, aligned to a vector */
    size_t columns, depth, run;
    size_t ahead; /* from `a` to the next tile's rows, which it fetches as if they had no gaps */
    /* It adds to both; to the second the absolute value of each run's sum. */
    _Alignas(CACHE_LINE) double sums[DRAFT_ROWS][DRAFT_COLUMNS];
    _Alignas(CACHE_LINE) float sizes[DRAFT_ROWS][DRAFT_COLUMNS];
} draft_tile;

typedef struct kernel_set {
    cpu_tier tier;
    size_t tile_rows, tile_columns;
    size_t block_columns; /* of a packed right operand that stays in the second-level cache */
    void (*tile)(const tile *t);
    void (*rough_tile)(const rough_tile *t);
    void (*draft_tile)(draft_tile *t);

    void (*widen_float32)(double *out, const loose_float *in, size_t count);
    /* Each deals one row out to panels of tile_columns, and fills up the last with zeros. */
    void (*deal_float32)(double *out, size_t panel_stride, const loose_float *in, size_t count);
    void (*deal_float64)(double *out, size_t panel_stride, const loose_double *in, size_t count);
    void (*copy_runs)(double *out, const double *in, const copy_run *runs, size_t count,
                      size_t step);
    void (*copy_float_runs)(float *out, const loose_float *in, const copy_run *runs, size_t count,
                            size_t step);
    /* Absolute values in float32, of a row and of two panels side by side. False when one is so
     * large or small that a rough tile could overflow or underflow, or is NaN. */
    bool (*roughen_row)(float *out, const double *in, size_t count);
    bool (*roughen_panels)(float *out, const double *left, const double *right, size_t depth);

    void (*absolute)(double *out, const double *in, size_t count);
    double (*dot)(const double *a, const double *b, size_t count);
    void (*add_multiple)(double *out, double factor, const double *in, size_t count);
    /* out[i] = start + the sum over t of weights[t] * in[offsets[t] + i], for i below `count`,
     * which is a multiple of STENCIL_STEP. */
    void (*stencil)(double *out, const double *in, size_t count, const size_t *offsets,
                    const double *weights, size_t taps, double start);

    vmath_function exp, erf, tanh, sigmoid, round_float32;
    double (*sum)(const double *in, size_t count);
    double (*max)(const double *in, size_t count);
} kernel_set;

#define STENCIL_STEP 32

extern const kernel_set kernels_portable, kernels_avx2, kernels_avx512, kernels_neon;

/* `tier` must not be above tier_best(NULL). */
const kernel_set *kernels_of_tier(cpu_tier tier);
/* The best tier that the environment's ONNXPROBE_CPU allowed when the library was loaded. */
const kernel_set *kernels_active(void);

#endif
