#include "sim/support/activation.h"

#include "sim/kernels/vmath.h"
#include <math.h>

/* Below this, 1 + erf(x / sqrt(2)) has cancelled too many of its digits. */
#define GELU_TAIL (-4.0)

UNARY_LOOP(affine, beta + alpha * x)
UNARY_LOOP(scaled_tanh, tanh(x *beta) * alpha)
UNARY_LOOP(relu, formula_Relu(x, alpha, beta))
UNARY_LOOP(leaky_relu, formula_LeakyRelu(x, alpha, beta))
UNARY_LOOP(thresholded_relu, formula_ThresholdedRelu(x, alpha, beta))
UNARY_LOOP(clip, formula_Clip(x, alpha, beta))
UNARY_LOOP(shrink, formula_Shrink(x, alpha, beta))
UNARY_LOOP(hard_sigmoid, formula_HardSigmoid(x, alpha, beta))
UNARY_LOOP(hard_swish, formula_HardSwish(x, alpha, beta))
UNARY_LOOP(elu, formula_Elu(x, alpha, beta))
UNARY_LOOP(selu, formula_Selu(x, alpha, beta))
UNARY_LOOP(celu, formula_Celu(x, alpha, beta))
UNARY_LOOP(softplus, formula_Softplus(x, alpha, beta))
UNARY_LOOP(softsign, formula_Softsign(x, alpha, beta))

static void sigmoid(double *y, const double *x, size_t count, const unary *f)
{
    (void)f;
    vmath_sigmoid(y, x, count);
}

static void hyperbolic_tangent(double *y, const double *x, size_t count, const unary *f)
{
    (void)f;
    vmath_tanh(y, x, count);
}

static void error_function(double *y, const double *x, size_t count, const unary *f)
{
    (void)f;
    vmath_erf(y, x, count);
}

/* y = x * sigmoid(gate), which overwrites `gate`. Callers set gate[0] first, since the compiler
 * cannot see that an empty array is not read. */
VECTORISED static void gate_by_sigmoid(double *y, const double *x, double *gate, size_t count)
{
    vmath_sigmoid(gate, gate, count);
    for (size_t i = 0; i < count; i++)
        y[i] = x[i] * gate[i];
}

VECTORISED static void swish(double *y, const double *x, size_t count, const unary *f)
{
    double gate[STRETCH_LIMIT];
    gate[0] = 0;
    for (size_t i = 0; i < count; i++)
        gate[i] = f->alpha * x[i];
    gate_by_sigmoid(y, x, gate, count);
}

/* (1 + tanh(z)) / 2 is sigmoid(2z), which does not cancel. */
VECTORISED static void gelu_tanh(double *y, const double *x, size_t count, const unary *f)
{
    (void)f;
    double gate[STRETCH_LIMIT];
    gate[0] = 0;
    for (size_t i = 0; i < count; i++)
        gate[i] = M_2_SQRTPI * M_SQRT2 * x[i] * (1 + 0.044715 * x[i] * x[i]);
    gate_by_sigmoid(y, x, gate, count);
}

/* With n = e^x (e^x + 2), tanh(softplus(x)) is n / (n + 2), which is 1 long before n overflows. */
VECTORISED static void mish(double *y, const double *x, size_t count, const unary *f)
{
    (void)f;
    double power[STRETCH_LIMIT];
    vmath_exp(power, x, count);
    for (size_t i = 0; i < count; i++) {
        double n = power[i] * (power[i] + 2);
        y[i] = x[i] > 40 ? x[i] : x[i] * (n / (n + 2));
    }
}

VECTORISED static void gelu(double *y, const double *x, size_t count, const unary *f)
{
    (void)f;
    double gate[STRETCH_LIMIT];
    gate[0] = 0;
    for (size_t i = 0; i < count; i++)
        gate[i] = x[i] * M_SQRT1_2;
    vmath_erf(gate, gate, count);
    size_t in_tail = 0;
    for (size_t i = 0; i < count; i++) {
        gate[i] += 1;
        in_tail += x[i] < GELU_TAIL;
    }
    for (size_t i = 0; in_tail && i < count; i++)
        if (x[i] < GELU_TAIL)
            gate[i] = erfc(-x[i] * M_SQRT1_2);
    for (size_t i = 0; i < count; i++)
        y[i] = 0.5 * x[i] * gate[i];
}

/* Runtimes fit a saturating function to an absolute error, so its scale is its range. */
SCALE_LOOP(unit_scale, fabs(y) > 1 ? fabs(y) : 1)

/* The argument times a saturating function of it. */
SCALE_LOOP(gated_scale, fabs(x))

SCALE_LOOP(hard_swish_scale, x < -4 ? 0 : fabs(x))

/* Once it is clamped, the size of the argument no longer counts. */
SCALE_LOOP(hard_sigmoid_scale, MIN(fabs(alpha *x), 1 + fabs(beta)) + fabs(beta))

/* exp(x) - 1, as the specification writes it, cancels near zero. */
SCALE_LOOP(exponential_scale, fabs(y) + (x < 0 ? fabs(alpha * beta) : 0))

SCALE_LOOP(affine_scale, fabs(alpha *x) + fabs(beta))

SCALE_LOOP(scaled_tanh_scale, fabs(alpha))

SCALE_LOOP(shrink_scale, fabs(x) > alpha ? fabs(x) + fabs(beta) : 0)

static const struct {
    const char *name;
    unary f;
} activations[] = {
    {"Affine", {affine, affine_scale, 0, 1}},
    {"Celu", {celu, exponential_scale, OPEN_AT_NAN, 1, 1}},
    {"Clip", {clip, NULL, OPEN_AT_NAN, -INFINITY, INFINITY}},
    {"Elu", {elu, exponential_scale, 0, 1, 1}},
    {"Erf", {error_function, unit_scale}},
    {"Gelu", {gelu, gated_scale, OPEN_AT_INFINITY}},
    {"GeluTanh", {gelu_tanh, gated_scale, OPEN_AT_INFINITY}},
    {"HardSigmoid", {hard_sigmoid, hard_sigmoid_scale, OPEN_AT_NAN, 0.2F, 0.5}},
    {"HardSwish", {hard_swish, hard_swish_scale, OPEN_AT_INFINITY}},
    {"LeakyRelu", {leaky_relu, NULL, OPEN_AT_INFINITY, 0.01F}},
    {"Mish", {mish, gated_scale, OPEN_AT_INFINITY}},
    {"Relu", {relu, NULL, OPEN_AT_NAN | NEEDS_NO_ROUNDING}},
    {"ScaledTanh", {scaled_tanh, scaled_tanh_scale, 0, 1, 1}},
    {"Selu", {selu, exponential_scale, 0, 1.67326319217681884765625, 1.05070102214813232421875}},
    {"Shrink", {shrink, shrink_scale, OPEN_AT_NAN, 0.5, 0}},
    {"Sigmoid", {sigmoid, unit_scale}},
    {"Softplus", {softplus, unit_scale}},
    {"Softsign", {softsign, NULL, OPEN_AT_INFINITY}},
    {"Swish", {swish, gated_scale, OPEN_AT_INFINITY, 1}},
    {"Tanh", {hyperbolic_tangent, unit_scale}},
    {"ThresholdedRelu", {thresholded_relu, NULL, OPEN_AT_NAN | NEEDS_NO_ROUNDING, 1}},
};

bool activation_find(unary *out, str name)
{
    for (size_t i = 0; i < COUNT_OF(activations); i++)
        if (str_is(name, activations[i].name)) {
            *out = activations[i].f;
            out->formula = activations[i].name;
            return true;
        }
    return false;
}

void activation_apply(const unary *f, double *y, const double *x, size_t count)
{
    for (size_t at = 0; at < count; at += STRETCH_LIMIT)
        f->apply(y + at, x + at, MIN(STRETCH_LIMIT, count - at), f);
}

double activation_scale(const unary *f, double x, double y)
{
    double scale = fabs(y);
    if (f->scale)
        f->scale(&scale, &x, &y, 1, f);
    return scale;
}
