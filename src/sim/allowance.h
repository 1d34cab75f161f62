/* The formula of an element's limit (docs/internals/method.md), for a judgement and an audit alike.
 */
#ifndef OXP_SIM_ALLOWANCE_H
#define OXP_SIM_ALLOWANCE_H

#include <float.h>
#include <math.h>

typedef struct allowance {
    double of_scale, of_value, least;
} allowance;

static inline double allowed_at(allowance rule, double value, double scale)
{
    double limit = rule.of_scale * fabs(scale) + rule.of_value * fabs(value);
    /* A scale that is not finite must not excuse everything. */
    return (limit <= DBL_MAX ? limit : 0) + rule.least;
}

#endif
