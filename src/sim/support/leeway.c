#include "sim/support/leeway.h"

#include <math.h>

/* A bound is some dozens of units of its scale, since errors add up. One rounding needs few. */
#define SINGLE_ROUNDING (1.0 / 32)

void allow_any(op_call *call, size_t output, size_t first, size_t count, const char *why)
{
    if (count > 0)
        op_allow(call, (leeway){output, first, count, -INFINITY, INFINITY, why});
}

void allow_other_shape(op_call *call, size_t output, const char *why)
{
    /* No value lies between these limits. */
    op_allow(call, (leeway){output, 0, SIZE_MAX, NAN, NAN, why});
}

void allow_at_nan(op_call *call, const double *values, size_t first, size_t count)
{
    for (size_t i = 0; call->bounds && i < count; i++) {
        if (!isnan(values[i]))
            continue;
        size_t begin = i;
        while (i < count && isnan(values[i]))
            i++;
        allow_any(call, 0, first + begin, i - begin, WHY_NAN);
    }
}

void allow_lane(op_call *call, size_t output, lanes l, size_t lane, const char *why)
{
    size_t start = lane_start(l, lane);
    if (l.stride == 1) {
        allow_any(call, output, start, l.length, why);
        return;
    }
    for (size_t i = 0; i < l.length; i++)
        allow_any(call, output, start + i * l.stride, 1, why);
}

dtype working_type(dtype type)
{
    return type == DT_FLOAT64 ? DT_FLOAT64 : DT_FLOAT32;
}

bool squares_leave_range(dtype type, double sum, size_t terms)
{
    dtype working = working_type(type);
    return sum > dtype_largest(working) ||
           (sum > 0 && sum < dtype_smallest_normal(working) * (double)terms);
}

double narrow_rounding_weight(dtype type)
{
    dtype working = working_type(type);
    return type == working ? 0 : dtype_roundoff(type) / dtype_roundoff(working) * SINGLE_ROUNDING;
}
