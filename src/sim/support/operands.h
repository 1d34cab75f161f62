/* Checks and small moves that many operators make on their inputs. `what` names an input. */
#ifndef OXP_SIM_SUPPORT_OPERANDS_H
#define OXP_SIM_SUPPORT_OPERANDS_H

#include "sim/op.h"

OXP_CHECKED oxp_status require_float(const oxp_tensor *t, const char *what);
OXP_CHECKED oxp_status require_integer(const oxp_tensor *t, const char *what);
OXP_CHECKED oxp_status require_rank(const oxp_tensor *t, int least, const char *what);
OXP_CHECKED oxp_status require_same_type(const oxp_tensor *a, const oxp_tensor *b);
/* For a variadic operator: no input is omitted, and all have one type. */
OXP_CHECKED oxp_status require_uniform_inputs(const op_call *call);
/* op_int_list for a list that must be there. */
OXP_CHECKED oxp_status require_int_list(int_list *out, op_call *call, size_t slot,
                                        const char *attribute);

/* Counts a negative index from the end, and checks that it lies in [0, size). */
OXP_CHECKED oxp_status resolve_index(int64_t *out, int64_t index, int64_t size);

/* The address of a wide element of any type. */
static inline void *wide_element(const oxp_tensor *t, size_t index)
{
    return (char *)t->data + index * dtype_wide_size(t->type);
}

/* Sets `count` wide elements of `size` bytes to `value`; NULL is zero, or the empty string. */
void fill_elements(void *to, const void *value, size_t size, size_t count);

/* Whether a < b, for wide integers of `type`. */
static inline bool integer_less(dtype type, int64_t a, int64_t b)
{
    return type == DT_UINT64 ? (uint64_t)a < (uint64_t)b : a < b;
}

static inline double integer_value(dtype type, int64_t a)
{
    return type == DT_UINT64 ? (double)(uint64_t)a : (double)a;
}

/* Holds any sum of a tensor's integers. */
typedef __int128 exact_integer;

static inline exact_integer integer_exact(dtype type, int64_t a)
{
    return type == DT_UINT64 ? (exact_integer)(uint64_t)a : a;
}

/* Both pass a NaN on. */
static inline double max_or_nan(double a, double b)
{
    return a > b || a != a ? a : b;
}

static inline double min_or_nan(double a, double b)
{
    return a < b || a != a ? a : b;
}

#endif
