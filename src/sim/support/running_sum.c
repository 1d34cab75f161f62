#include "sim/support/running_sum.h"

#include <math.h>

enum {
    FEWEST_TERMS = 256, /* fewer lose at most the 64 units that any sum may */
    MOST_LANES = 16,
};
/* For the division, and for a kernel that sums its last few terms apart. */
#define MARGIN 1.25

static double sum_in_lanes(const double *terms, size_t count, size_t lanes)
{
    float partial[MOST_LANES] = {0};
    for (size_t i = 0; i < count; i++)
        partial[i & (lanes - 1)] += (float)terms[i];
    double total = 0;
    for (size_t k = 0; k < lanes; k++)
        total += partial[k];
    return total;
}

void allow_running_sum(op_call *call, size_t at, const double *terms, size_t count, double divisor)
{
    if (!call->bounds || count < FEWEST_TERMS)
        return;
    double exact = 0, drift = 0;
    for (size_t i = 0; i < count; i++)
        exact += terms[i];
    for (size_t lanes = 1; lanes <= MOST_LANES; lanes *= lanes == 1 ? 4 : 2)
        drift = fmax(drift, MARGIN * fabs(sum_in_lanes(terms, count, lanes) - exact));
    if (isfinite(drift) && drift > FEWEST_TERMS * 0x1p-28 * fabs(exact))
        op_allow(call, (leeway){0, at, 1, (exact - drift) / divisor, (exact + drift) / divisor,
                                "a long running sum loses more digits than a pairwise sum would"});
}
