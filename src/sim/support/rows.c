#include "sim/support/rows.h"

#include "base/checked.h"
#include "sim/kernels/vmath.h"
#include <math.h>

#define PARTS 8
#define PIECE 256

static double sum_parts(const double *parts)
{
    return ((parts[0] + parts[1]) + (parts[2] + parts[3])) +
           ((parts[4] + parts[5]) + (parts[6] + parts[7]));
}

double row_sum_abs(const double *x, size_t length)
{
    double parts[PARTS] = {0};
    size_t i = 0;
    for (; i + PARTS <= length; i += PARTS)
        for (size_t k = 0; k < PARTS; k++)
            parts[k] += fabs(x[i + k]);
    for (; i < length; i++)
        parts[0] += fabs(x[i]);
    return sum_parts(parts);
}

double row_sum_squares(const double *x, size_t length, double centre)
{
    double parts[PARTS] = {0};
    size_t i = 0;
    for (; i + PARTS <= length; i += PARTS)
        for (size_t k = 0; k < PARTS; k++)
            parts[k] += (x[i + k] - centre) * (x[i + k] - centre);
    for (; i < length; i++)
        parts[0] += (x[i] - centre) * (x[i] - centre);
    return sum_parts(parts);
}

/* The maximum's own term of 1 is kept apart, so that it does not swallow much smaller ones. */
inexact row_log_sum_exp(const double *x, size_t length, double largest)
{
    double ones = 0, others = 0, weighted = 0, piece[PIECE];
    for (size_t first = 0; first < length; first += PIECE) {
        size_t count = MIN(PIECE, length - first);
        for (size_t i = 0; i < count; i++)
            piece[i] = x[first + i] - largest;
        vmath_exp(piece, piece, count);
        for (size_t i = 0; i < count; i++) {
            ones += piece[i] == 1;
            piece[i] = piece[i] == 1 ? 0 : piece[i];
        }
        others += vmath_sum(piece, count);
        for (size_t i = 0; i < count; i++)
            piece[i] = piece[i] > 0 ? piece[i] * (largest - x[first + i]) : 0;
        weighted += vmath_sum(piece, count);
    }
    double logarithm = log1p(others + (ones - 1));
    return (inexact){logarithm, logarithm + 1 + weighted / (ones + others)};
}

/* Rounding x - max costs exp that much in relative terms, in the element and in the sum. The scale
 * stays in proportion to the element, so a huge mask widens no bound. */
void softmax_row(double *y, double *scale, const double *x, size_t length)
{
    double largest = vmath_max(x, length);
    for (size_t i = 0; i < length; i++)
        y[i] = x[i] - largest;
    for (size_t i = 0; scale && i < length; i++)
        scale[i] = -y[i];
    vmath_exp(y, y, length);
    double inverse = 1 / vmath_sum(y, length);
    for (size_t i = 0; i < length; i++)
        y[i] *= inverse;
    if (!scale)
        return;
    for (size_t i = 0; i < length; i++)
        scale[i] = y[i] > 0 ? y[i] * scale[i] : 0;
    double shared = 1 + vmath_sum(scale, length);
    for (size_t i = 0; i < length; i++)
        scale[i] += y[i] * shared;
}

void log_softmax_row(double *y, double *scale, const double *x, size_t length)
{
    double largest = vmath_max(x, length);
    inexact logarithm = row_log_sum_exp(x, length, largest);
    for (size_t i = 0; i < length; i++)
        y[i] = (x[i] - largest) - logarithm.value;
    for (size_t i = 0; scale && i < length; i++)
        scale[i] = fabs(y[i]) + logarithm.scale;
}

row_moments centred_moments(const double *x, size_t length, double epsilon)
{
    double n = (double)length;
    double mean = vmath_sum(x, length) / n;
    double variance = row_sum_squares(x, length, mean) / n;
    return (row_moments){mean, variance, 1 / sqrt(variance + epsilon), hypot(mean, sqrt(variance))};
}

row_moments rms_moments(const double *x, size_t length, double epsilon)
{
    double variance = row_sum_squares(x, length, 0) / (double)length;
    return (row_moments){0, variance, 1 / sqrt(variance + epsilon), 0};
}

/* Two passes lose the mean's own error, magnified by 1 / std. One pass over E[x^2] - E[x]^2 loses
 * the square of that factor, and so falls outside when the mean dwarfs the spread. */
static double normalized_scale(double x, const row_moments *m)
{
    return (fabs(x - m->mean) + m->mean_scale) * fabs(m->inverse_std);
}

void normalize_row(double *y, double *scale, const double *x, size_t length, row_moments moments,
                   const double *gain, const double *bias)
{
    for (size_t i = 0; scale && i < length; i++)
        scale[i] = normalized_scale(x[i], &moments) * (gain ? fabs(gain[i]) : 1) +
                   (bias ? fabs(bias[i]) : 0);
    for (size_t i = 0; i < length; i++) {
        double value = (x[i] - moments.mean) * moments.inverse_std;
        value = gain ? value * gain[i] : value;
        y[i] = bias ? value + bias[i] : value;
    }
}

void normalize_plane(double *y, double *scale, const double *x, size_t length, row_moments moments,
                     double gain, double bias)
{
    for (size_t i = 0; scale && i < length; i++)
        scale[i] = normalized_scale(x[i], &moments) * fabs(gain) + fabs(bias);
    for (size_t i = 0; i < length; i++)
        y[i] = (x[i] - moments.mean) * moments.inverse_std * gain + bias;
}
