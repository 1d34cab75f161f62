/* What a running sum in float32 loses on given terms. */
#ifndef OXP_SIM_SUPPORT_RUNNING_SUM_H
#define OXP_SIM_SUPPORT_RUNNING_SUM_H

#include "sim/op.h"

/* Element `at` of output 0 is the sum of the terms, divided by `divisor`. Equal terms, as in the
 * flat parts of a picture, are all rounded one way, so their errors add up and do not walk at
 * random. */
void allow_running_sum(op_call *call, size_t at, const double *terms, size_t count, double divisor);

#endif
