/* What the element-wise operators compute, on up to three numbers; an operator's alpha and beta are
 * `b` and `c`, and a bool is 0 or 1. The GPU's kernels use them all, so this must also be CUDA C++.
 * The CPU uses those for which it has no vector code of its own. */
#ifndef OXP_SIM_DEVICE_FORMULAS_H
#define OXP_SIM_DEVICE_FORMULAS_H

#include "tensor/float_bits.h"

static inline double clamp(double x, double low, double high)
{
    double raised = x < low ? low : x;
    return raised > high ? high : raised;
}

static inline double logistic(double x)
{
    double small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

static inline double soft_plus(double x)
{
    return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
}

// clang-format off
/* Those that are named like an operator are found by that name. */
#define FORMULAS(X)                                                              \
    X(Identity, a)                                                               \
    X(Abs, fabs(a))                                                              \
    X(Acos, acos(a))                                                             \
    X(Acosh, acosh(a))                                                           \
    X(Asin, asin(a))                                                             \
    X(Asinh, asinh(a))                                                           \
    X(Atan, atan(a))                                                             \
    X(Atanh, atanh(a))                                                           \
    X(Ceil, ceil(a))                                                             \
    X(Cos, cos(a))                                                               \
    X(Cosh, cosh(a))                                                             \
    X(Exp, exp(a))                                                               \
    X(Expm1, expm1(a))                                                           \
    X(Floor, floor(a))                                                           \
    X(Log, log(a))                                                               \
    X(Log1p, log1p(a))                                                           \
    X(Neg, -a)                                                                   \
    X(Reciprocal, 1 / a)                                                         \
    X(Round, rint(a))                                                            \
    X(Sign, a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a)                             \
    X(Sin, sin(a))                                                               \
    X(Sinh, sinh(a))                                                             \
    X(Sqrt, sqrt(a))                                                             \
    X(Tan, tan(a))                                                               \
    X(Celu, a < 0 ? b * expm1(a / b) : a)                                        \
    X(Clip, clamp(a, b, c))                                                      \
    X(Elu, a < 0 ? b * expm1(a) : a)                                             \
    X(Erf, erf(a))                                                               \
    X(Gelu, 0.5 * a * erfc(-a * 0.70710678118654752440))                         \
    X(GeluTanh, a * logistic(1.59576912160573071176 * a * (1 + 0.044715 * a * a))) \
    X(HardSigmoid, clamp(c + a * b, 0, 1))                                       \
    X(HardSwish, clamp(a * (1.0 / 6) + 0.5, 0, 1) * a)                           \
    X(LeakyRelu, a < 0 ? a * b : a)                                              \
    X(Mish, a * tanh(soft_plus(a)))                                              \
    X(PRelu, a < 0 ? a * b : a)                                                  \
    X(Relu, a < 0 ? 0 : a)                                                       \
    X(Selu, (a < 0 ? b * expm1(a) : a) * c)                                      \
    X(Shrink, a < -b ? a + c : a > b ? a - c : 0)                                \
    X(Sigmoid, logistic(a))                                                      \
    X(Softplus, soft_plus(a))                                                    \
    X(Softsign, a / (1 + fabs(a)))                                               \
    X(Swish, a * logistic(b * a))                                                \
    X(Tanh, tanh(a))                                                             \
    X(ThresholdedRelu, a > b ? a : 0)                                            \
    X(Add, a + b)                                                                \
    X(Div, a / b)                                                                \
    X(Max, a > b || a != a ? a : b)                                              \
    X(Min, a < b || a != a ? a : b)                                              \
    X(Mul, a * b)                                                                \
    X(Pow, b == 2 ? a * a : b == 3 ? a * a * a : pow(a, b))                      \
    X(Sub, a - b)                                                                \
    X(And, a != 0 && b != 0)                                                     \
    X(Equal, a == b)                                                             \
    X(Greater, a > b)                                                            \
    X(GreaterOrEqual, a >= b)                                                    \
    X(IsInf, (b != 0 && a == -INFINITY) || (c != 0 && a == INFINITY))            \
    X(IsNaN, a != a)                                                             \
    X(Less, a < b)                                                               \
    X(LessOrEqual, a <= b)                                                       \
    X(Not, a == 0)                                                               \
    X(Or, a != 0 || b != 0)                                                      \
    X(Where, a != 0 ? b : c)                                                     \
    X(Xor, a != b)                                                               \
    X(add_both, a + (b + c))                                                     \
    X(multiply_add, a * b + c)                                                   \
    X(standardise, (a - b) * c)                                                  \
    X(inverse_std, 1 / sqrt(a / b + c))                                          \
    X(squared_distance, (a - b) * (a - b))                                       \
    X(softmax, exp(a - b) / c)                                                   \
    X(shifted_exp, exp(a - b))                                                   \
    X(log_softmax, (a - b) - log(c))
// clang-format on

#define FORMULA_FUNCTION(name, expression)                            \
    static inline double formula_##name(double a, double b, double c) \
    {                                                                 \
        (void)b, (void)c;                                             \
        return (expression);                                          \
    }
FORMULAS(FORMULA_FUNCTION)

#define FORMULA_NUMBER(name, expression) FORMULA_##name,
typedef enum formula {
    FORMULAS(FORMULA_NUMBER) FORMULA_COUNT
} formula;

typedef enum pad_mode {
    PAD_CONSTANT,
    PAD_REFLECT,
    PAD_EDGE,
    PAD_WRAP,
    PAD_MODES
} pad_mode;

/* Where a position of Pad's output comes from, or -1 for the constant. `kept` positions of the
 * input survive the cropping that negative pads ask for. */
static inline int64_t pad_source(pad_mode mode, int64_t kept, int64_t before, int64_t position)
{
    int64_t at = position - (before > 0 ? before : 0);
    if (at < 0 || at >= kept) {
        if (mode == PAD_CONSTANT)
            return -1;
        if (mode == PAD_EDGE || kept == 1) {
            at = at < 0 ? 0 : kept - 1;
        } else {
            int64_t period = mode == PAD_WRAP ? kept : 2 * (kept - 1);
            at = (at % period + period) % period;
            at = at < kept ? at : period - at;
        }
    }
    return at - (before < 0 ? before : 0);
}

#endif
