/* Small things that the vision, quantisation and attention operators share. */
#ifndef OXP_SIM_SUPPORT_NETOP_H
#define OXP_SIM_SUPPORT_NETOP_H

#include "sim/support/leeway.h"

/* What a few float32 operations lose, relative to their operands: nearer than this is a tie. */
#define TIE_WIDTH 0x1p-22
/* The error that a check accepts for a scale of 1, in float32 and the 16-bit types. */
#define BOUND_WIDTH 0x1p-18

bool is_numeric(dtype type);
double as_float32(double value);

/* What the operator table would say of an operator that it lacks. */
typedef struct signature {
    /* A letter for each input: f floating, i integer, n either; a capital if it is required; a dash
     * if it is not implemented. */
    const char *inputs;
    size_t outputs;
    const char *attributes; /* the implemented ones, between spaces; NULL to leave them unchecked */
} signature;

OXP_CHECKED oxp_status check_signature(const op_call *call, signature expected);

/* Each passes when `t` is NULL. A size of -1 stands for any. */
OXP_CHECKED oxp_status check_shape(const oxp_tensor *t, const char *what, int rank,
                                   const int64_t *dims);
#define CHECK_SHAPE(t, what, ...) \
    check_shape((t), (what), COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})
OXP_CHECKED oxp_status check_count(const oxp_tensor *t, const char *what, size_t count);

/* A required attribute that counts something: 1 to MAX_ELEMENTS. */
OXP_CHECKED oxp_status positive_attribute(int64_t *out, const op_call *call, const char *name,
                                          int64_t fallback);

/* Axis `k` of the result is axis `perm[k]` of `t`. The result ends with the call. */
OXP_CHECKED oxp_status transposed(const oxp_tensor **out, op_call *call, const oxp_tensor *t,
                                  const int *perm);

/* The attributes transA and transB, for op_matmul. */
unsigned transposes_of(const op_call *call);

/* The position of a string attribute among `names`, which end with NULL. The first name stands in
 * when the attribute is not there. */
OXP_CHECKED oxp_status attribute_choice(int *out, const op_call *call, const char *attribute,
                                        const char *const *names);

/* A copy without the signs, which ends with the call. */
OXP_CHECKED oxp_status absolute_values(double **out, op_call *call, const double *values,
                                       size_t count);

/* `count` zeros, which end with the call. */
OXP_CHECKED oxp_status zeroed_doubles(double **out, op_call *call, size_t count);

/* For interpolation: where a scale is not finite, a neighbour is not, and the result depends on
 * whether a runtime multiplies it by its weight of zero. Allows that, and clears the scale. */
void allow_beside_infinities(op_call *call, size_t slot, const oxp_tensor *y, double *scale);

#endif
