/* A number with its scale (see op_scale), for formulas too irregular to bound by hand. */
#ifndef OXP_SIM_SUPPORT_INEXACT_H
#define OXP_SIM_SUPPORT_INEXACT_H

#include <math.h>

typedef struct inexact {
    double value, scale;
} inexact;

/* A value that has lost no more than its own rounding. */
static inline inexact inexact_of(double value)
{
    return (inexact){value, fabs(value)};
}

static inline inexact inexact_add(inexact a, inexact b)
{
    return (inexact){a.value + b.value, a.scale + b.scale};
}

static inline inexact inexact_times(inexact a, double factor)
{
    return (inexact){a.value * factor, a.scale * fabs(factor)};
}

static inline inexact inexact_square(inexact a)
{
    return (inexact){a.value * a.value, 2 * fabs(a.value) * a.scale};
}

/* A function's value at `a`, where it has this slope. */
static inline inexact inexact_through(inexact a, double value, double slope)
{
    return (inexact){value, fabs(value) + (a.scale == 0 ? 0 : fabs(slope) * a.scale)};
}

static inline inexact inexact_sqrt(inexact a)
{
    return inexact_through(a, sqrt(a.value), 0.5 / sqrt(a.value));
}

static inline inexact inexact_divide(inexact a, inexact b)
{
    double quotient = a.value / b.value;
    return (inexact){quotient, (a.scale + fabs(quotient) * b.scale) / fabs(b.value)};
}

#endif
