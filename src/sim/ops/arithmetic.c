/* Arithmetic on two or more broadcast inputs. Integers are computed unsigned, which wraps. */
#include "sim/support/elementwise.h"
#include "sim/support/leeway.h"
#include "sim/support/operands.h"
#include <math.h>

#define WHY_ZERO_DIVISOR "the specification does not define integer division by zero"

static oxp_status map_inputs(op_call *call, binary f)
{
    return map_binary(call, op_input(call, 0), op_input(call, 1), &f);
}

PAIR_LOOP(plus, double, double, a + b)
PAIR_LOOP(minus, double, double, a - b)
PAIR_LOOP(times, double, double, b *a)
PAIR_LOOP(over, double, double, a / b)
PAIR_LOOP(plus_sizes, double, double, fabs(a) + fabs(b))
PAIR_LOOP(plus_integers, uint64_t, uint64_t, a + b)
PAIR_LOOP(minus_integers, uint64_t, uint64_t, a - b)
PAIR_LOOP(times_integers, uint64_t, uint64_t, b *a)

static void scale_by_terms(const pairs *p)
{
    if (p->scale)
        plus_sizes(&(pairs){p->scale, p->a, p->b, p->count});
}

static void add_floats(const pairs *p)
{
    scale_by_terms(p);
    plus(p);
}

static void subtract_floats(const pairs *p)
{
    scale_by_terms(p);
    minus(p);
}

static oxp_status add(op_call *call)
{
    return map_inputs(call, (binary){add_floats, plus_integers, .scaled = true});
}

static oxp_status subtract(op_call *call)
{
    return map_inputs(call, (binary){subtract_floats, minus_integers, .scaled = true});
}

static oxp_status multiply(op_call *call)
{
    return map_inputs(call, (binary){times, times_integers});
}

static int64_t quotient(const pairs *p, size_t i, int64_t a, int64_t b)
{
    if (b == 0) {
        allow_any(p->call, 0, p->at + i, 1, WHY_ZERO_DIVISOR);
        return 0;
    }
    if (p->type == DT_UINT64)
        return (int64_t)((uint64_t)a / (uint64_t)b);
    if (b != -1)
        return a / b;
    if (a == dtype_min(p->type))
        allow_any(p->call, 0, p->at + i, 1, WHY_OVERFLOW);
    return (int64_t)(0 - (uint64_t)a);
}

PAIR_LOOP(over_integers, int64_t, int64_t, quotient(p, i, a, b))

static oxp_status divide(op_call *call)
{
    return map_inputs(call, (binary){over, over_integers});
}

static int64_t integer_remainder(const pairs *p, size_t i, int64_t a, int64_t b, bool floored)
{
    if (b == 0) {
        allow_any(p->call, 0, p->at + i, 1, WHY_ZERO_DIVISOR);
        return 0;
    }
    if (p->type == DT_UINT64)
        return (int64_t)((uint64_t)a % (uint64_t)b);
    int64_t rest = b == -1 ? 0 : a % b;
    return floored && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double floored_remainder(double a, double b)
{
    double rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

PAIR_LOOP(truncated_floats, double, double, fmod(a, b))
PAIR_LOOP(floored_floats, double, double, floored_remainder(a, b))
PAIR_LOOP(truncated_integers, int64_t, int64_t, integer_remainder(p, i, a, b, false))
PAIR_LOOP(floored_integers, int64_t, int64_t, integer_remainder(p, i, a, b, true))

/* As a - b * trunc(a / b), a remainder loses as much as `a` is large. */
PAIR_LOOP(first_sizes, double, double, fabs(a) + 0 * b)

static void remainder_floats(const pairs *p)
{
    if (p->scale)
        first_sizes(&(pairs){p->scale, p->a, p->b, p->count});
    if (node_int(p->call->node, "fmod", 0))
        truncated_floats(p);
    else
        floored_floats(p);
}

static oxp_status modulo(op_call *call)
{
    bool truncates = node_int(call->node, "fmod", 0);
    return map_inputs(call,
                      (binary){remainder_floats, truncates ? truncated_integers : floored_integers,
                               .scaled = true});
}

/* Element i of Pow's exponents, whose type is the context. */
static double exponent_at(const pairs *p, size_t i)
{
    dtype type = *(const dtype *)p->context;
    return dtype_is_float(type) ? ((const double *)p->b)[i]
                                : integer_value(type, ((const int64_t *)p->b)[i]);
}

/* As exp(b * log(a)), a power loses as much as its logarithm is large. */
static void power_floats(const pairs *p)
{
    const double *bases = p->a;
    double *y = p->y;
    bool floating = dtype_is_float(*(const dtype *)p->context);
    for (size_t i = 0; i < p->count; i++) {
        double a = bases[i], b = floating ? ((const double *)p->b)[i] : exponent_at(p, i);
        bool product = b == 2 || b == 3;
        y[i] = formula_Pow(a, b, 0);
        if (p->scale)
            p->scale[i] = fabs(y[i]) * (product || y[i] == 0 ? 1 : 1 + fabs(log(fabs(y[i]))));
    }
}

static uint64_t wrapped_power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1)
            result *= base;
    return result;
}

static int64_t integer_power(const pairs *p, size_t i, int64_t a)
{
    bool floating = dtype_is_float(*(const dtype *)p->context);
    double b = exponent_at(p, i), real = pow(integer_value(p->type, a), b);
    if (!(real >= (double)dtype_min(p->type) &&
          real < integer_value(p->type, dtype_max(p->type)) + 1))
        allow_any(p->call, 0, p->at + i, 1, WHY_OVERFLOW);
    if (b != trunc(b)) {
        double nearest = rint(real);
        if (fabs(real - nearest) < 0x1p-20 * real)
            op_allow(p->call, (leeway){0, p->at + i, 1, nearest - 1, nearest,
                                       "the power lies within rounding of an integer"});
        return double_to_int(real);
    }
    uint64_t exponent = floating ? double_to_int(b) : ((const int64_t *)p->b)[i];
    bool unit = a == 1 || (a == -1 && p->type != DT_UINT64);
    return b < 0 && !unit ? 0 : (int64_t)wrapped_power(a, exponent);
}

static void power_integers(const pairs *p)
{
    for (size_t i = 0; i < p->count; i++)
        ((int64_t *)p->y)[i] = integer_power(p, i, ((const int64_t *)p->a)[i]);
}

static oxp_status power(op_call *call)
{
    return map_inputs(call, (binary){power_floats, power_integers, .scaled = true,
                                     .mixed_types = true, .context = &op_input(call, 1)->type});
}

/* Makes output 0 from all inputs, from left to right, and leaves it unrounded. */
static oxp_status fold_inputs(oxp_tensor **out, op_call *call, pair_function floats,
                              pair_function integers, formula on_device)
{
    OXP_TRY(require_uniform_inputs(call));
    const oxp_tensor *first = op_input(call, 0);
    if (!integers)
        OXP_TRY(require_float(first, "the input"));
    int rank = 0;
    int64_t dims[MAX_RANK] = {0};
    for (size_t slot = 0; slot < call->input_count; slot++)
        OXP_TRY(
            broadcast_shape(&rank, dims, op_input(call, slot)->rank, op_input(call, slot)->dims));
    walk w;
    OXP_TRY(walk_over(&w, rank, dims));
    OXP_TRY(walk_attach(&w, 0, first->rank, first->dims));
    OXP_TRY(op_output(out, call, 0, first->type, rank, dims));
    OXP_TRY(op_walk_copy(call, &w, *out, first));
    for (size_t slot = 1; slot < call->input_count; slot++)
        OXP_TRY(fold_into((*out)->data, call, *out, op_input(call, slot),
                          dtype_is_float(first->type) ? floats : integers, on_device));
    return OXP_OK;
}

static oxp_status sum_over(op_call *call, double divisor)
{
    oxp_tensor *y;
    double *scale;
    OXP_TRY(fold_inputs(&y, call, plus, NULL, FORMULA_Add));
    OXP_TRY(op_scale(&scale, call, 0));
    call->terms = call->input_count;
    if (call->on_device)
        return device_apply(call, y->f, DT_FLOAT64, FORMULA_Div, y->f, y->count, divisor, 0);
    for (size_t i = 0; divisor != 1 && i < y->count; i++)
        y->f[i] /= divisor;
    if (!scale)
        return OXP_OK;
    fill_elements(scale, NULL, sizeof *scale, y->count);
    for (size_t slot = 0; slot < call->input_count; slot++)
        OXP_TRY(fold_into(scale, call, y, op_input(call, slot), plus_sizes, FORMULA_COUNT));
    /* Runtimes add the inputs one by one into the output, which rounds each partial sum. */
    double partial_sums = call->input_count > 2 ? sqrt((double)call->input_count - 2) : 0;
    double weight = (1 + narrow_rounding_weight(y->type) * partial_sums) / divisor;
    for (size_t i = 0; i < y->count; i++)
        scale[i] *= weight;
    return OXP_OK;
}

static oxp_status sum(op_call *call)
{
    return sum_over(call, 1);
}

static oxp_status mean(op_call *call)
{
    return sum_over(call, (double)call->input_count);
}

PAIR_LOOP(larger, double, double, max_or_nan(a, b))
PAIR_LOOP(smaller, double, double, min_or_nan(a, b))
PAIR_LOOP(larger_integers, int64_t, int64_t, integer_less(p->type, a, b) ? b : a)
PAIR_LOOP(smaller_integers, int64_t, int64_t, integer_less(p->type, b, a) ? b : a)

static oxp_status extreme(op_call *call, pair_function floats, pair_function integers,
                          formula on_device)
{
    oxp_tensor *y;
    OXP_TRY(fold_inputs(&y, call, floats, integers, on_device));
    if (dtype_is_float(y->type))
        allow_at_nan(call, y->f, 0, y->count);
    return OXP_OK;
}

static oxp_status maximum(op_call *call)
{
    return extreme(call, larger, larger_integers, FORMULA_Max);
}

static oxp_status minimum(op_call *call)
{
    return extreme(call, smaller, smaller_integers, FORMULA_Min);
}

const op_def arithmetic_ops[] = {
    {"Add", add, ROUNDING_SCALED, OP_IN_PLACE | OP_AUDITS, .on_device = OP_ALL_INPUTS},
    {"Div", divide, ROUNDING_RESULT, OP_IN_PLACE | OP_AUDITS, .on_device = OP_ALL_INPUTS},
    {"Max", maximum, ROUNDING_EXACT, .on_device = OP_ALL_INPUTS},
    {"Mean", mean, ROUNDING_SCALED, .on_device = OP_ALL_INPUTS},
    {"Min", minimum, ROUNDING_EXACT, .on_device = OP_ALL_INPUTS},
    {"Mod", modulo, ROUNDING_SCALED, OP_IN_PLACE},
    {"Mul", multiply, ROUNDING_RESULT, OP_IN_PLACE | OP_AUDITS, .on_device = OP_ALL_INPUTS},
    {"Pow", power, ROUNDING_SCALED, OP_IN_PLACE, .on_device = OP_ALL_INPUTS},
    {"Sub", subtract, ROUNDING_SCALED, OP_IN_PLACE | OP_AUDITS, .on_device = OP_ALL_INPUTS},
    {"Sum", sum, ROUNDING_SCALED, .on_device = OP_ALL_INPUTS},
    {0},
};
