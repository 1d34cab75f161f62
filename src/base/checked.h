/* Arithmetic on sizes that come from a file, and the limits on them (docs/reference/limits.md). */
#ifndef OXP_BASE_CHECKED_H
#define OXP_BASE_CHECKED_H

#include "base/error.h"

#define MAX_RANK 32
#define MAX_NESTING 64                      /* graphs in graphs, functions in functions */
#define MAX_ELEMENTS ((size_t)1 << 40)      /* in one tensor, and along one axis */
#define MAX_LOOP_TRIPS ((int64_t)100000000) /* of one Loop */

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Each returns false on overflow. */
static inline bool checked_add(int64_t *out, int64_t a, int64_t b)
{
    return !__builtin_add_overflow(a, b, out);
}

static inline bool checked_mul(int64_t *out, int64_t a, int64_t b)
{
    return !__builtin_mul_overflow(a, b, out);
}

static inline bool checked_size(size_t *out, size_t count, size_t size)
{
    return !__builtin_mul_overflow(count, size, out);
}

/* These two do not look for an overflow. */
static inline size_t divide_up(size_t count, size_t step)
{
    return (count + step - 1) / step;
}

static inline size_t round_up(size_t count, size_t step)
{
    return divide_up(count, step) * step;
}

#endif
