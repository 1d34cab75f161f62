/* Elementary functions on arrays of doubles, within a few ulp, and as libm on NaN, infinity, signed
 * zero, overflow and underflow. `out` may be `in`. A result does not depend on where in the array
 * its argument lies, so work may be split freely. Any thread may call them. */
#ifndef OXP_SIM_KERNELS_VMATH_H
#define OXP_SIM_KERNELS_VMATH_H

#include <stddef.h>

typedef void (*vmath_function)(double *out, const double *in, size_t count);

void vmath_exp(double *out, const double *in, size_t count);
void vmath_erf(double *out, const double *in, size_t count);
void vmath_tanh(double *out, const double *in, size_t count);
void vmath_sigmoid(double *out, const double *in, size_t count); /* 1 / (1 + exp(-x)) */

/* Added in eight interleaved parts, in the same order on every CPU. */
double vmath_sum(const double *in, size_t count);
/* NaN if any element is NaN; -INFINITY for none. */
double vmath_max(const double *in, size_t count);

#endif
