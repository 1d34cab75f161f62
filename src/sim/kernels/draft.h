/* The draft tile, for every tier. Besides what loops.h needs, a tier's file first defines
 * FLOAT_LANES, DRAFT_PART_ROWS (so many rows of three vectors fit in its registers), and
 * FLOATS_MULTIPLY_ADD for vectors. */
#ifndef OXP_SIM_KERNELS_DRAFT_H
#define OXP_SIM_KERNELS_DRAFT_H

#include "base/checked.h"
#include "sim/kernels/kernels.h"

#define DRAFT_VECTORS 3
#define DRAFT_UNROLLED _Pragma("GCC unroll 8")

typedef float floats __attribute__((vector_size(FLOAT_LANES * sizeof(float)), may_alias));
typedef int32_t float_bits __attribute__((vector_size(sizeof(floats))));

typedef struct draft_place {
    size_t row, column, first, end;
} draft_place;

KERNEL static inline __attribute__((always_inline)) void
draft_part(draft_tile *t, float partial[DRAFT_ROWS][DRAFT_COLUMNS], draft_place at, size_t vectors)
{
    const loose_float *a[DRAFT_PART_ROWS];
    DRAFT_UNROLLED
    for (size_t r = 0; r < DRAFT_PART_ROWS; r++)
        a[r] = t->a[at.row + r];
    const loose_float *ahead = a[0] + t->ahead;
    const float *b = t->b + at.first * DRAFT_COLUMNS + at.column;
    for (size_t p = at.first, run = t->run; p < at.end;) {
        floats sums[DRAFT_PART_ROWS][DRAFT_VECTORS] = {0};
        size_t end = MIN(p + run, at.end);
        do {
            __builtin_prefetch(ahead + p * DRAFT_PART_ROWS, 0, 2);
            DRAFT_UNROLLED
            for (size_t r = 0; r < DRAFT_PART_ROWS; r++) {
                floats factor = a[r][p] - (floats){0};
                DRAFT_UNROLLED
                for (size_t v = 0; v < vectors; v++)
                    sums[r][v] = FLOATS_MULTIPLY_ADD(factor, ((const floats *)b)[v], sums[r][v]);
            }
            b += DRAFT_COLUMNS;
        } while (++p < end);
        DRAFT_UNROLLED
        for (size_t r = 0; r < DRAFT_PART_ROWS; r++) {
            DRAFT_UNROLLED
            for (size_t v = 0; v < vectors; v++) {
                ((floats *)&partial[at.row + r][at.column])[v] += sums[r][v];
                ((floats *)&t->sizes[at.row + r][at.column])[v] +=
                    (floats)((float_bits)sums[r][v] & INT32_MAX);
            }
        }
    }
}

KERNEL static void draft(draft_tile *t)
{
    enum {
        WIDTH = DRAFT_VECTORS * FLOAT_LANES
    };
    _Alignas(CACHE_LINE) float partial[DRAFT_ROWS][DRAFT_COLUMNS] = {0};
    for (draft_place at = {0}; at.first < t->depth; at.first = at.end) {
        at.end = MIN(at.first + DRAFT_RUNS * t->run, t->depth);
        for (at.column = 0; at.column < t->columns; at.column += WIDTH) {
            for (at.row = 0; at.row < DRAFT_ROWS; at.row += DRAFT_PART_ROWS) {
                if (t->columns - at.column > FLOAT_LANES)
                    draft_part(t, partial, at, DRAFT_VECTORS);
                else
                    draft_part(t, partial, at, 1);
            }
        }
        for (size_t r = 0; r < DRAFT_ROWS; r++) {
#pragma omp simd
            for (size_t j = 0; j < DRAFT_COLUMNS; j++) {
                t->sums[r][j] += partial[r][j];
                partial[r][j] = 0;
            }
        }
    }
}

#endif
