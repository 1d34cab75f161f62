/* What ONNX Runtime's optimiser makes of a product and its activation, and its Gelu family. */
#include "sim/support/activation.h"
#include "sim/support/linear.h"
#include "sim/support/netop.h"

#include <math.h>

#define PIECE 256

typedef struct activating {
    op_call *call;
    const unary *f;
    const sums *y;
} activating;

/* The argument's error counts for as much as the function moves when the argument does. */
static void activate_piece_with_scale(const activating *job, size_t first, size_t count)
{
    double *y = job->y->values->f + first, *scale = job->y->scale + first;
    double x[PIECE], below[PIECE], above[PIECE], stored = narrow_rounding_weight(job->y->type);
    for (size_t i = 0; i < count; i++) {
        x[i] = y[i];
        double shift = isfinite(x[i]) ? BOUND_WIDTH * (scale[i] + stored * fabs(x[i])) : 0;
        below[i] = x[i] - shift;
        above[i] = x[i] + shift;
    }
    activation_apply(job->f, y, x, count);
    activation_apply(job->f, below, below, count);
    activation_apply(job->f, above, above, count);
    for (size_t i = 0; i < count; i++) {
        scale[i] = fmax(fabs(below[i] - y[i]), fabs(above[i] - y[i])) / BOUND_WIDTH +
                   activation_scale(job->f, x[i], y[i]);
        if (isnan(x[i]) && job->f->flags & OPEN_AT_NAN)
            allow_any(job->call, 0, first + i, 1, WHY_NAN);
        if (isinf(x[i]) && isnan(y[i]) && job->f->flags & OPEN_AT_INFINITY)
            allow_any(job->call, 0, first + i, 1, WHY_INFINITY);
    }
}

static void activate_range(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const activating *job = context;
    double *y = job->y->values->f;
    if (!job->y->scale)
        activation_apply(job->f, y + begin, y + begin, end - begin);
    for (size_t first = begin; job->y->scale && first < end; first += PIECE)
        activate_piece_with_scale(job, first, MIN(PIECE, end - first));
}

static oxp_status activate(op_call *call, const unary *f, const sums *y)
{
    if (f->apply)
        pool_for(call->pool, y->values->count, 16 * PIECE, activate_range,
                 &(activating){call, f, y});
    return OXP_OK;
}

/* Without a name, `apply` stays NULL. */
static oxp_status named_activation(unary *out, str name)
{
    *out = (unary){0};
    if (name.size > 0 && !activation_find(out, name))
        return op_unsupported("the activation %.*s is not implemented", STR_ARG(name));
    return OXP_OK;
}

static oxp_status add_term(const sums *y, op_call *call, const oxp_tensor *term)
{
    OXP_TRY(broadcast_to(&term, call, term, y->values->rank, y->values->dims));
    for (size_t i = 0; term && i < term->count; i++) {
        y->values->f[i] += term->f[i];
        if (y->scale)
            y->scale[i] += fabs(term->f[i]);
    }
    return OXP_OK;
}

static oxp_status fused_conv(op_call *call)
{
    const char *attributes =
        "activation activation_params auto_pad dilations group kernel_shape pads strides";
    OXP_TRY(check_signature(call, (signature){"FFff", 1, attributes}));
    unary f;
    OXP_TRY(named_activation(&f, node_string(call->node, "activation", "")));
    const oxp_attr *parameters = node_typed_attr(call->node, "activation_params", ATTR_FLOATS);
    size_t count = parameters ? parameters->count : 0;
    if (count > 2)
        return op_invalid("activation_params has %zu values", count);
    f.alpha = count > 0 ? parameters->floats[0] : f.alpha;
    f.beta = count > 1 ? parameters->floats[1] : f.beta;

    sums y = {0, op_input(call, 0)->type};
    OXP_TRY(op_conv(&y, call, op_input(call, 0), op_input(call, 1), op_input(call, 2)));
    OXP_TRY(add_term(&y, call, op_input(call, 3)));
    return activate(call, &f, &y);
}

static oxp_status fused_gemm(op_call *call)
{
    const char *attributes = "activation activation_alpha activation_beta activation_gamma alpha "
                             "beta transA transB";
    OXP_TRY(check_signature(call, (signature){"FFf", 1, attributes}));
    unary f;
    OXP_TRY(named_activation(&f, node_string(call->node, "activation", "")));
    f.alpha = node_float(call->node, "activation_alpha", f.alpha);
    f.beta = node_float(call->node, "activation_beta", f.beta);
    f.beta = node_float(call->node, "activation_gamma", f.beta);

    sums y = {0, op_input(call, 0)->type};
    OXP_TRY(op_gemm(&y, call, op_input(call, 0), op_input(call, 1), op_input(call, 2)));
    return activate(call, &f, &y);
}

/* The first axis holds the rows, and moves behind those of the batch. */
static oxp_status batch_operand(const oxp_tensor **out, op_call *call, size_t slot,
                                const char *attribute)
{
    const oxp_tensor *t = *out = op_input(call, slot);
    if (!node_int(call->node, attribute, 0))
        return OXP_OK;
    if (t->rank < 3)
        return op_invalid("%s needs a batch, and the shape is %s", attribute, SHAPE_OF(t));
    int perm[MAX_RANK];
    for (int d = 0; d < t->rank; d++)
        perm[d] = d < t->rank - 2 ? d + 1 : d == t->rank - 2 ? 0 : d;
    return transposed(out, call, t, perm);
}

static oxp_status fused_matmul(op_call *call)
{
    OXP_TRY(
        check_signature(call, (signature){"FF", 1, "alpha transA transB transBatchA transBatchB"}));
    const oxp_tensor *a, *b;
    OXP_TRY(batch_operand(&a, call, 0, "transBatchA"));
    OXP_TRY(batch_operand(&b, call, 1, "transBatchB"));
    sums y = {0, a->type};
    OXP_TRY(op_matmul(&y, call, a, b, transposes_of(call)));
    double alpha = node_float(call->node, "alpha", 1);
    for (size_t i = 0; alpha != 1 && i < y.values->count; i++) {
        y.values->f[i] *= alpha;
        if (y.scale)
            y.scale[i] *= fabs(alpha);
    }
    return OXP_OK;
}

/* f(x + bias), where the bias is input 1, if the signature has one. */
static oxp_status gelu_variant(op_call *call, signature expected, const char *name)
{
    OXP_TRY(check_signature(call, expected));
    const oxp_tensor *x = op_input(call, 0), *bias = op_input(call, 1);
    unary f;
    OXP_TRY(named_activation(&f, str_of(name)));
    f.alpha = node_float(call->node, "alpha", as_float32(1.702));
    if (!bias)
        return map_unary(call, &f);

    OXP_TRY(CHECK_SHAPE(bias, "the bias", x->rank ? x->dims[x->rank - 1] : 1));
    sums y = {0, x->type};
    OXP_TRY(sums_make(&y, call, x->rank, x->dims));
    for (size_t row = 0; row < x->count; row += bias->count) {
        for (size_t k = 0, i = row; k < bias->count; k++, i++) {
            y.values->f[i] = x->f[i] + bias->f[k];
            if (y.scale)
                y.scale[i] = fabs(y.values->f[i]);
        }
    }
    return activate(call, &f, &y);
}

static oxp_status gelu(op_call *call)
{
    return gelu_variant(call, (signature){"F", 1, ""}, "Gelu");
}

static oxp_status bias_gelu(op_call *call)
{
    return gelu_variant(call, (signature){"FF", 1, ""}, "Gelu");
}

static oxp_status fast_gelu(op_call *call)
{
    return gelu_variant(call, (signature){"Ff", 1, ""}, "GeluTanh");
}

static oxp_status quick_gelu(op_call *call)
{
    return gelu_variant(call, (signature){"F", 1, "alpha"}, "Swish");
}

#define FUSED(name, function, ...)                                               \
    {                                                                            \
        name, function, ROUNDING_SCALED, .domain = DOMAIN_MICROSOFT, __VA_ARGS__ \
    }

const op_def fused_ops[] = {
    FUSED("FusedConv", fused_conv, .unwidened = OP_INPUT(1)),
    FUSED("FusedGemm", fused_gemm, .unwidened = OP_INPUT(0) | OP_INPUT(1)),
    FUSED("FusedMatMul", fused_matmul, .unwidened = OP_ALL_INPUTS),
    FUSED("Gelu", gelu, .flags = OP_IN_PLACE),
    FUSED("BiasGelu", bias_gelu, .flags = OP_IN_PLACE),
    FUSED("FastGelu", fast_gelu, .flags = OP_IN_PLACE),
    FUSED("QuickGelu", quick_gelu, .flags = OP_IN_PLACE),
    {0},
};
