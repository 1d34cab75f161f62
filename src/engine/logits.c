#include "engine/logits.h"

#include "sim/kernels/vmath.h"
#include <math.h>

/* Below this a logit rules its token out, and its size would hide all the others. */
#define RULED_OUT (-1e4)

logit_distance logits_distance(const double *ours, const double *theirs, size_t count)
{
    double n = 0, sum = 0, squares = 0, apart = 0, apart_squares = 0, products = 0, most = 0;
    for (size_t i = 0; i < count; i++) {
        if (ours[i] <= RULED_OUT && theirs[i] <= RULED_OUT)
            continue;
        double difference = ours[i] - theirs[i];
        n++;
        sum += theirs[i];
        squares += theirs[i] * theirs[i];
        apart += difference;
        apart_squares += difference * difference;
        products += difference * theirs[i];
        most = fabs(difference) > most ? fabs(difference) : most;
    }
    if (!isfinite(apart_squares + squares))
        return (logit_distance){INFINITY, INFINITY, INFINITY, 0, NAN};
    if (apart_squares == 0)
        return (logit_distance){0, 0, 0, 1, n ? sqrt(squares / n) : 0};
    double norms = sqrt(squares * (squares + 2 * products + apart_squares));
    double moved = fmax(apart_squares - apart * apart / n, 0);
    return (logit_distance){
        sqrt(apart_squares / squares), moved ? sqrt(moved / fmax(squares - sum * sum / n, 0)) : 0,
        most, norms > 0 ? fmin((squares + products) / norms, 1) : 0, sqrt(squares / n)};
}

size_t logits_top(const double *logits, size_t count)
{
    double most = vmath_max(logits, count);
    for (size_t i = 0; i < count; i++)
        if (logits[i] == most)
            return i;
    return 0;
}

double logits_normalise(double *probabilities, const double *logits, size_t count)
{
    double most = vmath_max(logits, count);
    for (size_t i = 0; i < count; i++)
        probabilities[i] = logits[i] - most;
    vmath_exp(probabilities, probabilities, count);
    double sum = vmath_sum(probabilities, count), share = 1 / sum;
    for (size_t i = 0; i < count; i++)
        probabilities[i] *= share;
    return most + log(sum);
}

double logits_divergence(const double *ours, double our_sum, const double *theirs, double their_sum,
                         const double *their_probabilities, size_t count)
{
    double divergence = 0, shift = our_sum - their_sum;
    for (size_t i = 0; i < count; i++)
        if (their_probabilities[i] != 0)
            divergence += their_probabilities[i] * (theirs[i] - ours[i] + shift);
    return isnan(divergence) ? INFINITY : fmax(divergence, 0);
}
