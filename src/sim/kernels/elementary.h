/* exp and its relatives without branches, for the tiers that have a fused multiply-add. A tier's
 * file first defines KERNEL. */
#ifndef OXP_SIM_KERNELS_ELEMENTARY_H
#define OXP_SIM_KERNELS_ELEMENTARY_H

#include "base/error.h"
#include <math.h>
#include <string.h>

#define SCALAR KERNEL static inline __attribute__((always_inline))

/* Adding this rounds a small number to an integer, and leaves that in the lowest bits. */
#define INTEGER_SHIFT 0x1.8p52

/* The even and the odd powers form two chains that run side by side. `count` is even. */
SCALAR double polynomial(const double *coefficients, int count, double x)
{
    double square = x * x, even = coefficients[count - 2], odd = coefficients[count - 1];
#ifdef __clang__
#pragma clang loop unroll(full)
#else
#pragma GCC unroll 16
#endif
    for (int i = count - 4; i >= 0; i -= 2) {
        even = fma(even, square, coefficients[i]);
        odd = fma(odd, square, coefficients[i + 1]);
    }
    return fma(odd, x, even);
}

/* 2^k for an integer k in [-1022, 1023]. */
SCALAR double power_of_two(double k)
{
    union {
        double value;
        uint64_t bits;
    } number = {k + (INTEGER_SHIFT + 1023)};
    number.bits <<= 52;
    return number.value;
}

SCALAR double nearest_multiple(double x, double inverse_step)
{
    return fma(x, inverse_step, INTEGER_SHIFT) - INTEGER_SHIFT;
}

/* exp(x) / 2^k - 1, where k is nearest_multiple(x, M_LOG2E). */
SCALAR double exp_excess(double x, double k)
{
    static const double taylor[] = {
        1.0 / 2,     1.0 / 6,      1.0 / 24,      1.0 / 120,      1.0 / 720,       1.0 / 5040,
        1.0 / 40320, 1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800,
    };
    const double ln2_rest = 0x1.abc9e3b39803fp-56;
    double r = fma(k, -ln2_rest, fma(k, -M_LN2, x));
    return fma(r * r, polynomial(taylor, COUNT_OF(taylor), r), r);
}

SCALAR double exp_of(double x)
{
    /* Underflow is slow in hardware, and attention masks cause much of it. */
    double keep = x < -745.2 ? 0 : 1;
    x = x < -745.2 ? 0 : x;
    x = x > 710 ? 710 : x;
    double k = nearest_multiple(x, M_LOG2E), half = nearest_multiple(k, 0.5);
    double scale = power_of_two(half) * keep;
    return fma(exp_excess(x, k), scale, scale) * power_of_two(k - half);
}

SCALAR double tanh_of(double x)
{
    double twice = 2 * fabs(x);
    twice = twice > 40 ? 40 : twice;
    double k = nearest_multiple(twice, M_LOG2E), scale = power_of_two(k);
    double less_one = fma(exp_excess(twice, k), scale, scale - 1);
    return copysign(less_one / (less_one + 2), x);
}

SCALAR double sigmoid_of(double x)
{
    double small = exp_of(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

/* tools/fit_erf.py fits erf(x) / x - 1 in x^2 below 1, and log(erfc(x)) in x - 1 above it. */
SCALAR double erf_of(double x)
{
    static const double near[] = {
        0.12837916709551256,     -0.37612638903183543,    0.1128379167094513,
        -0.026866170643256995,   0.005223977607269946,    -0.0008548325982543225,
        0.00012055295112667001,  -1.4924740785377576e-05, 1.6447471190594618e-06,
        -1.6208829856810202e-07, 1.3721520406351094e-08,  -7.798543850549947e-10};
    static const double far[] = {
        -1.8496055099332482,     -2.6389675142347744,     -0.8431072563594868,
        -0.04156109802356125,    0.010033825163216803,    -0.001977901117529822,
        0.00023731604488850123,  2.6297375124214334e-05,  -2.720095113932413e-05,
        9.67405896444351e-06,    -2.134585285128484e-06,  2.0671940943277644e-07,
        5.7010203325599016e-08,  -3.3013941449174867e-08, 8.419664887250823e-09,
        -1.3019201033622317e-09, 1.1756291244225365e-10,  -4.7841387941070134e-12};
    double size = fabs(x);
    size = size > 6 ? 6 : size;
    double below = fma(size, polynomial(near, COUNT_OF(near), size * size), size);
    double logarithm = polynomial(far, COUNT_OF(far), size - 1);
    double k = nearest_multiple(logarithm, M_LOG2E), scale = power_of_two(k);
    double above = 1 - fma(exp_excess(logarithm, k), scale, scale);
    above = size == 6 ? 1 : above;
    return copysign(size < 1 ? below : above, x);
}

KERNEL static void exp_all(double *out, const double *in, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = exp_of(in[i]);
}

KERNEL static void tanh_all(double *out, const double *in, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = tanh_of(in[i]);
}

KERNEL static void sigmoid_all(double *out, const double *in, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = sigmoid_of(in[i]);
}

KERNEL static void erf_all(double *out, const double *in, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = erf_of(in[i]);
}

#endif
