#include "sim/kernels/vmath.h"

#include "sim/kernels/kernels.h"

void vmath_exp(double *out, const double *in, size_t count)
{
    kernels_active()->exp(out, in, count);
}

void vmath_erf(double *out, const double *in, size_t count)
{
    kernels_active()->erf(out, in, count);
}

void vmath_tanh(double *out, const double *in, size_t count)
{
    kernels_active()->tanh(out, in, count);
}

void vmath_sigmoid(double *out, const double *in, size_t count)
{
    kernels_active()->sigmoid(out, in, count);
}

double vmath_sum(const double *in, size_t count)
{
    return kernels_active()->sum(in, count);
}

double vmath_max(const double *in, size_t count)
{
    return kernels_active()->max(in, count);
}
