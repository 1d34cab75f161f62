/* Activations. The functions themselves, with their scales, are in support/activation.c. */
#include "sim/support/activation.h"
#include "sim/support/leeway.h"
#include "sim/support/operands.h"
#include <math.h>

static oxp_status find(unary *out, str name)
{
    return activation_find(out, name) ? OXP_OK
                                      : op_unsupported("no activation %.*s", STR_ARG(name));
}

/* For the few that take integers too, but are defined on real numbers. */
static oxp_status map_through_floats(op_call *call, const unary *f)
{
    const oxp_tensor *x = op_input(call, 0);
    if (!dtype_is_integer(x->type))
        return map_unary(call, f);
    oxp_tensor *y;
    OXP_TRY(op_output_like(&y, call, 0, x));
    for (size_t i = 0; i < x->count; i++) {
        double before = integer_value(x->type, x->i[i]), after;
        f->apply(&after, &before, 1, f);
        y->i[i] = after == before ? x->i[i] : double_to_int(after);
        if (after != trunc(after) || fabs(after) >= 0x1p53)
            allow_any(call, 0, i, 1, "the specification does not say how this becomes an integer");
        else if (dtype_wrap(y->type, y->i[i]) != y->i[i])
            allow_any(call, 0, i, 1, WHY_OVERFLOW);
    }
    return OXP_OK;
}

static oxp_status activate(op_call *call)
{
    unary f;
    OXP_TRY(find(&f, call->node->op_type));
    f.alpha = node_float(call->node, "alpha", f.alpha);
    f.beta = node_float(call->node, node_is(call->node, "Selu") ? "gamma" : "beta", f.beta);
    return map_unary(call, &f);
}

static oxp_status error_function(op_call *call)
{
    unary f;
    OXP_TRY(find(&f, str_of("Erf")));
    return map_through_floats(call, &f);
}

static oxp_status shrink(op_call *call)
{
    unary f;
    OXP_TRY(find(&f, str_of("Shrink")));
    f.alpha = node_float(call->node, "lambd", f.alpha);
    f.beta = node_float(call->node, "bias", f.beta);
    return map_through_floats(call, &f);
}

static int64_t relu_integer(int64_t x, dtype type)
{
    return integer_less(type, x, 0) ? 0 : x;
}

static oxp_status relu(op_call *call)
{
    return dtype_is_integer(op_input(call, 0)->type) ? map_integers(call, relu_integer)
                                                     : activate(call);
}

static oxp_status find_gelu(unary *out, const op_call *call)
{
    str approximate = node_string(call->node, "approximate", "none");
    if (!str_is(approximate, "none") && !str_is(approximate, "tanh"))
        return op_invalid("approximate is \"%.*s\", but must be none or tanh",
                          STR_ARG(approximate));
    return find(out, str_of(str_is(approximate, "tanh") ? "GeluTanh" : "Gelu"));
}

static oxp_status gelu(op_call *call)
{
    unary f;
    OXP_TRY(find_gelu(&f, call));
    return map_unary(call, &f);
}

static void gated_pairs(const pairs *p)
{
    const unary *f = p->context;
    const double *a = p->a, *b = p->b;
    double *y = p->y, gate[STRETCH_LIMIT];
    f->apply(gate, a, p->count, f);
    for (size_t i = 0; p->scale && i < p->count; i++)
        p->scale[i] = activation_scale(f, a[i], gate[i]) * fabs(b[i]);
    for (size_t i = 0; i < p->count; i++)
        y[i] = gate[i] * b[i];
}

static oxp_status gated_linear_unit(op_call *call, const unary *f)
{
    const oxp_tensor *a = op_input(call, 0), *b = op_input(call, 1);
    if (!shape_equal(a, b))
        return op_invalid("the gate has shape %s and the value %s, but they must be equal",
                          SHAPE_OF(a), SHAPE_OF(b));
    return map_binary(call, a, b, &(binary){gated_pairs, .scaled = true, .context = f});
}

static oxp_status geglu(op_call *call)
{
    unary f;
    OXP_TRY(find_gelu(&f, call));
    return gated_linear_unit(call, &f);
}

static oxp_status swiglu(op_call *call)
{
    unary f;
    OXP_TRY(find(&f, str_of("Swish")));
    f.alpha = node_float(call->node, "alpha", f.alpha);
    return gated_linear_unit(call, &f);
}

PAIR_LOOP(prelu_floats, double, double, formula_PRelu(a, b, 0))
PAIR_LOOP(prelu_integers, uint64_t, uint64_t, integer_less(p->type, a, 0) ? a *b : a)

static oxp_status prelu(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0), *slope = op_input(call, 1);
    /* Before broadcasting was defined, a vector held one slope for each channel. */
    if (call->opset < 7 && slope->rank == 1)
        OXP_TRY(with_trailing_ones(&slope, call, slope, x->rank - 1));
    return map_binary(call, x, slope, &(binary){prelu_floats, prelu_integers});
}

/* Leaves `wide` as it is when the limit is omitted. */
static oxp_status read_limit(void *wide, const op_call *call, size_t slot)
{
    const oxp_tensor *limit = op_input(call, slot);
    if (!limit)
        return OXP_OK;
    OXP_TRY(require_same_type(op_input(call, 0), limit));
    if (limit->count != 1)
        return op_invalid("a limit has shape %s, but must be a scalar", SHAPE_OF(limit));
    tensor_read(wide, limit, 0, 1);
    return OXP_OK;
}

static oxp_status clip_integers(op_call *call, const oxp_tensor *x)
{
    int64_t low = dtype_min(x->type), high = dtype_max(x->type);
    OXP_TRY(read_limit(&low, call, 1));
    OXP_TRY(read_limit(&high, call, 2));
    oxp_tensor *y;
    OXP_TRY(op_output_over(&y, call, 0, x));
    for (size_t i = 0; i < x->count; i++) {
        int64_t raised = integer_less(x->type, x->i[i], low) ? low : x->i[i];
        y->i[i] = integer_less(x->type, high, raised) ? high : raised;
    }
    return OXP_OK;
}

static oxp_status clip(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    if (dtype_is_integer(x->type))
        return clip_integers(call, x);
    unary f;
    OXP_TRY(find(&f, str_of("Clip")));
    double largest = dtype_largest(x->type);
    f.flags |= NEEDS_NO_ROUNDING;
    f.alpha = dtype_round(x->type, node_float(call->node, "min", -largest));
    f.beta = dtype_round(x->type, node_float(call->node, "max", largest));
    OXP_TRY(read_limit(&f.alpha, call, 1));
    OXP_TRY(read_limit(&f.beta, call, 2));
    if (isnan(f.alpha) || isnan(f.beta))
        allow_any(call, 0, 0, x->count, WHY_NAN);
    return map_unary(call, &f);
}

const op_def activation_ops[] = {
    {"Celu", activate, ROUNDING_SCALED, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Clip", clip, ROUNDING_EXACT, OP_IN_PLACE | OP_AUDITS, .on_device = OP_INPUT(0)},
    {"Elu", activate, ROUNDING_SCALED, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Erf", error_function, ROUNDING_SCALED, OP_IN_PLACE | OP_AUDITS, .on_device = OP_INPUT(0)},
    {"GeGLU", geglu, ROUNDING_SCALED, OP_IN_PLACE},
    {"Gelu", gelu, ROUNDING_SCALED, OP_IN_PLACE | OP_AUDITS, .on_device = OP_INPUT(0)},
    {"HardSigmoid", activate, ROUNDING_SCALED, OP_IN_PLACE | OP_AUDITS, .on_device = OP_INPUT(0)},
    {"HardSwish", activate, ROUNDING_SCALED, OP_IN_PLACE | OP_AUDITS, .on_device = OP_INPUT(0)},
    {"LeakyRelu", activate, ROUNDING_RESULT, OP_IN_PLACE | OP_AUDITS, .on_device = OP_INPUT(0)},
    {"Mish", activate, ROUNDING_SCALED, OP_IN_PLACE | OP_AUDITS, .on_device = OP_INPUT(0)},
    {"PRelu", prelu, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_ALL_INPUTS},
    {"Relu", relu, ROUNDING_EXACT, OP_IN_PLACE | OP_AUDITS, .on_device = OP_INPUT(0)},
    {"Selu", activate, ROUNDING_SCALED, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Shrink", shrink, ROUNDING_SCALED, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Sigmoid", activate, ROUNDING_SCALED, OP_IN_PLACE | OP_AUDITS, .on_device = OP_INPUT(0)},
    {"Softplus", activate, ROUNDING_SCALED, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"Softsign", activate, ROUNDING_RESULT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {"SwiGLU", swiglu, ROUNDING_SCALED, OP_IN_PLACE},
    {"Swish", activate, ROUNDING_SCALED, OP_IN_PLACE | OP_AUDITS, .on_device = OP_INPUT(0)},
    {"Tanh", activate, ROUNDING_SCALED, OP_IN_PLACE | OP_AUDITS, .on_device = OP_INPUT(0)},
    {"ThresholdedRelu", activate, ROUNDING_EXACT, OP_IN_PLACE, .on_device = OP_INPUT(0)},
    {0},
};
