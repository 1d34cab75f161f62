/* Mathematical functions of one argument. */
#include "sim/kernels/vmath.h"
#include "sim/support/elementwise.h"
#include "sim/support/operands.h"
#include <math.h>

UNARY_LOOP(absolute, fabs(x))
UNARY_LOOP(negative, -x)
UNARY_LOOP(reciprocal, 1 / x)
UNARY_LOOP(square_root, sqrt(x))
UNARY_LOOP(sign, formula_Sign(x, 0, 0))

static void exponential(double *y, const double *x, size_t count, const unary *f)
{
    (void)f;
    vmath_exp(y, x, count);
}

static int64_t negative_integer(int64_t x, dtype type)
{
    (void)type;
    return (int64_t)(0 - (uint64_t)x);
}

static int64_t absolute_integer(int64_t x, dtype type)
{
    return integer_less(type, x, 0) ? negative_integer(x, type) : x;
}

static int64_t sign_integer(int64_t x, dtype type)
{
    return integer_less(type, x, 0) ? -1 : x != 0;
}

/* Reducing the argument to one period leaves an absolute error, which shows near the zeros. */
SCALE_LOOP(periodic_scale, fabs(y) + MIN(fabs(x), 1))

#define EXACT .flags = NEEDS_NO_ROUNDING

static const struct {
    const char *op_type;
    unary floats;
    int64_t (*integers)(int64_t x, dtype type);
} functions[] = {
    {"Abs", {absolute, EXACT}, absolute_integer},
    {"Acos", {apply_scalar, .scalar = acos}},
    {"Acosh", {apply_scalar, .scalar = acosh}},
    {"Asin", {apply_scalar, .scalar = asin}},
    {"Asinh", {apply_scalar, .scalar = asinh}},
    {"Atan", {apply_scalar, .scalar = atan}},
    {"Atanh", {apply_scalar, .scalar = atanh}},
    {"Ceil", {apply_scalar, EXACT, .scalar = ceil}},
    {"Cos", {apply_scalar, periodic_scale, .scalar = cos}},
    {"Cosh", {apply_scalar, .scalar = cosh}},
    {"Exp", {exponential}},
    {"Expm1", {apply_scalar, .scalar = expm1}},
    {"Floor", {apply_scalar, EXACT, .scalar = floor}},
    {"Log", {apply_scalar, .scalar = log}},
    {"Log1p", {apply_scalar, .scalar = log1p}},
    {"Neg", {negative, EXACT}, negative_integer},
    {"Reciprocal", {reciprocal}},
    {"Round", {apply_scalar, EXACT, .scalar = rint}},
    {"Sign", {sign, .flags = NEEDS_NO_ROUNDING | OPEN_AT_NAN}, sign_integer},
    {"Sin", {apply_scalar, periodic_scale, .scalar = sin}},
    {"Sinh", {apply_scalar, .scalar = sinh}},
    {"Sqrt", {square_root}},
    {"Tan", {apply_scalar, periodic_scale, .scalar = tan}},
};

static oxp_status evaluate(op_call *call)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (!str_is(call->node->op_type, functions[i].op_type))
            continue;
        if (functions[i].integers && dtype_is_integer(op_input(call, 0)->type))
            return map_integers(call, functions[i].integers);
        return map_unary(call, &functions[i].floats);
    }
    return op_unsupported("no function %.*s", STR_ARG(call->node->op_type));
}

const op_def unary_ops[] = {
    {"Abs", evaluate, ROUNDING_EXACT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Acos", evaluate, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Acosh", evaluate, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Asin", evaluate, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Asinh", evaluate, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Atan", evaluate, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Atanh", evaluate, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Ceil", evaluate, ROUNDING_EXACT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Cos", evaluate, ROUNDING_SCALED, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Cosh", evaluate, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Exp", evaluate, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Expm1", evaluate, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Floor", evaluate, ROUNDING_EXACT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Log", evaluate, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Log1p", evaluate, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Neg", evaluate, ROUNDING_EXACT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Reciprocal", evaluate, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Round", evaluate, ROUNDING_EXACT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Sign", evaluate, ROUNDING_EXACT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Sin", evaluate, ROUNDING_SCALED, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Sinh", evaluate, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Sqrt", evaluate, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Tan", evaluate, ROUNDING_SCALED, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {0},
};
