/* Operators that compute each element on its own. */
#include "conform/recipe.h"

#include <string.h>

#define SHAPES "shape 2,3,4 7 1,17,3,5"

static void one_operand(draft *d, value_domain domain, const char *values)
{
    /* How these two round an integer is left open. */
    dtype type = choose_type(d, draft_is(d, "Erf Shrink") ? FLOATS : FLOATS " int32 int64 bool");
    choose_values(d, values);
    add_data(d, type, choose_shape(d, SHAPES), domain);
}

static void function(draft *d)
{
    one_operand(d, VALUES_ANY, "large tiny");
}

static void growing(draft *d)
{
    one_operand(d, VALUES_ANY, "wide tiny");
}

static void stepped(draft *d)
{
    one_operand(d, VALUES_ANY, "large ties");
}

static void of_positive(draft *d)
{
    one_operand(d, VALUES_POSITIVE, "large tiny");
}

static void within_one(draft *d)
{
    one_operand(d, VALUES_WITHIN_ONE, "tiny");
}

static void above_one(draft *d)
{
    one_operand(d, VALUES_ABOVE_ONE, "large");
}

static void logical_not(draft *d)
{
    one_operand(d, VALUES_ANY, "");
}

static void not_finite(draft *d)
{
    dtype type = choose_type(d, FLOATS);
    d->spread = "infinite";
    oxp_tensor *x = add_data(d, type, choose_shape(d, SHAPES), VALUES_ANY);
    if (x)
        x->f[0] = NAN;
}

static void clip(draft *d)
{
    dtype type = choose_type(d, NUMBERS);
    add_data(d, type, choose_shape(d, SHAPES), VALUES_ANY);
    const char *low = choose(d, "min 1 - 3"), *high = choose(d, "max 2 -");
    /* What a min above the max gives was added to the text of opset 13. */
    d->ruled_out = d->opset < 13 && low[0] == '3' && high[0];
    set_scalar(d, "min", type, low);
    set_scalar(d, "max", type, high);
}

static void cast(draft *d)
{
    dtype from = choose_type(d, NUMBERS " float64 bool");
    dtype to = dtype_from_name(str_of(choose(d, "to int32 float32 float16 int64 uint8 bool")));
    set(d, "to", draft_printf(d, "%d", (int)to));
    if (d->choices.count)
        d->choices.items[d->choices.count - 1].shown = dtype_name(to);
    /* A float that the integer cannot hold gives anything. An integer loses its upper bits. */
    bool unsigned_from_float = to == DT_UINT8 && dtype_is_float(from);
    choose_values(d, unsigned_from_float ? "ties" : "ties large");
    add_data(d, from, choose_shape(d, SHAPES), unsigned_from_float ? VALUES_POSITIVE : VALUES_ANY);
}

typedef struct shape_pair {
    case_shape a, b;
} shape_pair;

static shape_pair choose_broadcast(draft *d)
{
    const char *pair = choose(d, "shapes 2,3,4+2,3,4 2,3,4+4 2,3,4+scalar 3,1+2,1,4 "
                                 "1,17,3,5+17,1,1 2,3,3,3+3");
    const char *plus = strchr(pair, '+');
    return (shape_pair){shape_of(pair), shape_of(plus ? plus + 1 : "")};
}

static void two_operands(draft *d, const char *types, const char *values, value_domain second)
{
    dtype type = choose_type(d, types);
    shape_pair shapes = choose_broadcast(d);
    choose_values(d, values);
    oxp_tensor *a = add_data(d, type, shapes.a, VALUES_ANY);
    bool stays_unsigned = draft_is(d, "Sub") && type == DT_UINT8;
    for (size_t i = 0; a && stays_unsigned && i < a->count; i++)
        a->i[i] += 3;
    add_data(d, type, shapes.b, stays_unsigned ? VALUES_FACTOR : second);
    make_last_constant(d, choose_is(d, "second fed constant", "constant"));
    if (draft_is(d, "Mod") && dtype_is_float(type))
        set(d, "fmod", "1");
    else
        vary(d, "fmod 1");
}

static void sum(draft *d)
{
    two_operands(d, NUMBERS " float64", "large", VALUES_ANY);
}

static void product(draft *d)
{
    two_operands(d, NUMBERS, "large", VALUES_FACTOR);
}

static void comparison(draft *d)
{
    two_operands(d, FLOATS " int32 int64 uint8", "ties large", VALUES_ANY);
}

static void logical(draft *d)
{
    two_operands(d, "bool", "", VALUES_ANY);
}

static void bitwise(draft *d)
{
    two_operands(d, INTEGERS, "large", VALUES_ANY);
}

static void shift(draft *d)
{
    two_operands(d, "uint8 uint32", "", VALUES_FACTOR);
    set(d, "direction", choose(d, "direction LEFT RIGHT"));
}

static void power(draft *d)
{
    dtype type = choose_type(d, FLOATS " int32 int64");
    shape_pair shapes = choose_broadcast(d);
    bool whole = !dtype_is_float(type) || choose_is(d, "exponent real whole", "whole");
    bool apart = d->opset >= 12 && whole && choose_is(d, "exponent_type same int64", "int64");
    add_data(d, type, shapes.a, whole ? VALUES_ANY : VALUES_POSITIVE);
    oxp_tensor *exponent = add_between(d, apart ? DT_INT64 : type, shapes.b, whole ? 1 : -2, 3);
    for (size_t i = 0; exponent && whole && dtype_is_float(exponent->type) && i < exponent->count;
         i++)
        exponent->f[i] = round(exponent->f[i]);
    make_last_constant(d, choose_is(d, "second fed constant", "constant"));
}

static void prelu(draft *d)
{
    dtype type = choose_type(d, FLOATS);
    add_data(d, type, SHAPE(2, 3, 3, 3), VALUES_ANY);
    add_weight(d, type, choose_shape(d, "slope 3,1,1 1 3 1,3,1,1 3,1 2,3,3,3"), VALUES_ANY);
    make_last_constant(d, !choose_is(d, "second constant fed", "fed"));
}

static void any_number(draft *d)
{
    dtype type = choose_type(d, NUMBERS);
    shape_pair shapes = choose_broadcast(d);
    choose_values(d, draft_is(d, "Min Max") ? "large infinite" : "large");
    int64_t count = choose_int(d, "operands 2 1 3");
    for (int64_t i = 0; i < count; i++)
        add_data(d, type, i == 1 ? shapes.b : shapes.a, VALUES_ANY);
}

static void where(draft *d)
{
    dtype type = dtype_from_name(str_of(choose(d, "type " MOVED)));
    shape_pair shapes = choose_broadcast(d);
    choose_values(d, "large infinite");
    add_data(d, DT_BOOL, choose_is(d, "condition first second", "first") ? shapes.a : shapes.b,
             VALUES_ANY);
    add_data(d, type, shapes.a, VALUES_ANY);
    add_data(d, type, shapes.b, VALUES_ANY);
}

/* The scales are powers of two, so a tie is one in any arithmetic. */
static void quantise(draft *d)
{
    dtype grid = dtype_from_name(str_of(choose(d, "grid uint8 int8")));
    const char *axis = vary(d, "axis 1 -1 0");
    choose_values(d, draft_is(d, "QuantizeLinear") ? "ties large" : "large");
    add_data(d, draft_is(d, "QuantizeLinear") ? DT_FLOAT32 : grid, SHAPE(3, 3, 3), VALUES_ANY);
    case_shape shape = axis[0] ? SHAPE(3) : (case_shape){0};
    oxp_tensor *scale = add_weight(d, DT_FLOAT32, shape, VALUES_ANY);
    for (size_t i = 0; scale && i < scale->count; i++)
        scale->f[i] = ldexp(1, -(int)i);
    add_weight(d, grid, shape, VALUES_NONZERO);
}

const recipe elementwise_recipes[] = {
    {"Abs Neg Relu Sigmoid Tanh Softplus Softsign Erf Sin Cos Atan Asinh HardSwish Mish", function},
    {"Elu Celu LeakyRelu Swish", function, {"alpha 0.3 2"}},
    {"Selu", function, {"alpha 2", "gamma 3"}},
    {"HardSigmoid", function, {"alpha 0.5", "beta 0.25"}},
    {"Gelu", function, {"approximate tanh"}},
    {"Exp Sinh Cosh Tan", growing},
    {"Floor Ceil Round Sign Identity BitwiseNot", stepped},
    {"ThresholdedRelu", stepped, {"alpha 0.5 -1"}},
    {"Shrink", stepped, {"bias 0.25", "lambd 1.5"}},
    {"Log Sqrt Reciprocal", of_positive},
    {"Asin Acos Atanh", within_one},
    {"Acosh", above_one},
    {"Not", logical_not},
    {"IsNaN IsInf", not_finite, {"detect_negative 0", "detect_positive 0"}},
    {"Clip", clip},
    {"Cast", cast},
    {"Add Sub", sum},
    {"Mul Div Mod", product},
    {"Equal Less LessOrEqual Greater GreaterOrEqual", comparison},
    {"And Or Xor", logical},
    {"BitwiseAnd BitwiseOr BitwiseXor", bitwise},
    {"BitShift", shift},
    {"Pow", power},
    {"PRelu", prelu},
    {"Min Max Sum Mean", any_number},
    {"Where", where},
    {"QuantizeLinear DequantizeLinear", quantise},
    {0},
};
