#include "eval/interval.h"

#include <math.h>

#define Z_95 1.959963984540054

/* The score statistic for the hypothesis that the true difference is `delta`. */
static double tango_score(double gained, double lost, double count, double delta)
{
    double linear = (2 * count - gained + lost) * delta - gained - lost;
    double root = sqrt(fmax(linear * linear + 8 * count * lost * delta * (1 - delta), 0));
    double likeliest_loss = (root - linear) / (4 * count);
    return (gained - lost - count * delta) /
           sqrt(count * (2 * likeliest_loss + delta * (1 - delta)));
}

static double lower_limit(double gained, double lost, double count)
{
    double outside = -1;
    double inside = (gained - lost) / count;
    for (int step = 0; step < 50 && outside < inside; step++) {
        double middle = (outside + inside) / 2;
        *(tango_score(gained, lost, count, middle) > Z_95 ? &outside : &inside) = middle;
    }
    return inside;
}

interval paired_interval(size_t gained, size_t lost, size_t count)
{
    return (interval){lower_limit((double)gained, (double)lost, (double)count),
                      -lower_limit((double)lost, (double)gained, (double)count)};
}
