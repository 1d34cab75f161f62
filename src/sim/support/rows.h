/* Sums, softmax and normalisation of one contiguous row, with their scales (see op_scale).
 * Everywhere `y` may be `x`, and `scale` may be NULL. Nothing here rounds to a type. */
#ifndef OXP_SIM_SUPPORT_ROWS_H
#define OXP_SIM_SUPPORT_ROWS_H

#include "sim/support/inexact.h"
#include <stddef.h>

/* The order of these sums is fixed, whatever the CPU. See also vmath_sum and vmath_max. */
double row_sum_abs(const double *x, size_t length);
double row_sum_squares(const double *x, size_t length, double centre);

/* log(sum(exp(x - largest))), given the maximum of the row. */
inexact row_log_sum_exp(const double *x, size_t length, double largest);

/* A row of -infinity gives NaN, as the formula does. */
void softmax_row(double *y, double *scale, const double *x, size_t length);
void log_softmax_row(double *y, double *scale, const double *x, size_t length);

typedef struct row_moments {
    double mean;
    double variance;
    double inverse_std; /* 1 / sqrt(variance + epsilon) */
    double mean_scale;  /* the scale of `mean`: the root mean square, just above the mean of |x| */
} row_moments;

/* For layer normalisation; and for RMS normalisation, which takes the mean as zero. */
row_moments centred_moments(const double *x, size_t length, double epsilon);
row_moments rms_moments(const double *x, size_t length, double epsilon);

/* y = (x - mean) * inverse_std * gain + bias. Both have `length` values, or are NULL. */
void normalize_row(double *y, double *scale, const double *x, size_t length, row_moments moments,
                   const double *gain, const double *bias);
/* The same with one gain and one bias, as for a channel. */
void normalize_plane(double *y, double *scale, const double *x, size_t length, row_moments moments,
                     double gain, double bias);

#endif
