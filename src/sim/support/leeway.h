/* The common kinds of leeway (see op_allow), and what working precision adds to a scale. */
#ifndef OXP_SIM_SUPPORT_LEEWAY_H
#define OXP_SIM_SUPPORT_LEEWAY_H

#include "sim/support/lanes.h"

#define WHY_NAN "the specification does not say what a NaN gives here"
#define WHY_INFINITY "the formula is undefined at infinity"
#define WHY_SQUARES "the sum of squares leaves the range of the type"
#define WHY_PARTIAL "a partial result leaves the range of the type"
#define WHY_OVERFLOW "the specification does not say what an integer overflow gives"

/* Any value at all, at these elements. */
void allow_any(op_call *call, size_t output, size_t first, size_t count, const char *why);
/* Another shape; in the same shape, the values are judged as ever. */
void allow_other_shape(op_call *call, size_t output, const char *why);
/* Any value wherever `values`, which line up with output 0 from `first` on, are NaN. */
void allow_at_nan(op_call *call, const double *values, size_t first, size_t count);
/* Any value all along one lane. */
void allow_lane(op_call *call, size_t output, lanes l, size_t lane, const char *why);

/* What runtimes compute in: float64 for float64, and float32 for the other floating types. */
dtype working_type(dtype type);
/* Whether a sum of squares overflows the working type, or is so small that its terms underflow. */
bool squares_leave_range(dtype type, double sum, size_t terms);
/* The scale, for each unit of its size, of an intermediate value that may be rounded to `type`
 * itself. It is 0 where that is the working type, which the plain scale covers. */
double narrow_rounding_weight(dtype type);

#endif
