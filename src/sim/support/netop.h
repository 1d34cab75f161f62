/* Small things that the vision, quantisation and attention operators share. */
#ifndef OXP_SIM_SUPPORT_NETOP_H
#define OXP_SIM_SUPPORT_NETOP_H

#include "sim/op.h"

/* What a few float32 operations lose, relative to their operands: nearer than this is a tie. */
#define TIE_WIDTH 0x1p-22
/* The most that a check lets a coordinate move, in the same terms. */
#define SLOPE_REACH 0x1p-18

bool is_numeric(dtype type);

/* The position of a string attribute among `names`, which end with NULL. The first name stands in
 * when the attribute is not there. */
OXP_CHECKED oxp_status attribute_choice(int *out, const op_call *call, const char *attribute,
                                        const char *const *names);

/* A copy without the signs, which ends with the call. */
OXP_CHECKED oxp_status absolute_values(double **out, op_call *call, const double *values,
                                       size_t count);

/* For interpolation: where a scale is not finite, a neighbour is not, and the result depends on
 * whether a runtime multiplies it by its weight of zero. Allows that, and clears the scale. */
void allow_beside_infinities(op_call *call, size_t slot, const oxp_tensor *y, double *scale);

#endif
