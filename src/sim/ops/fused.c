/* What ONNX Runtime's optimiser makes of a product and its activation, and its Gelu family. */
#include "sim/support/fusion.h"
#include "sim/support/netop.h"

#include <math.h>

static oxp_status fused_conv(op_call *call)
{
    const char *attributes =
        "activation activation_params auto_pad dilations group kernel_shape pads strides";
    OXP_TRY(check_signature(call, (signature){"FFff", 1, attributes}));
    unary f;
    OXP_TRY(conv_activation(&f, call));
    sums y = {0, op_input(call, 0)->type};
    OXP_TRY(op_conv(&y, call, op_input(call, 0), op_input(call, 1), op_input(call, 2)));
    OXP_TRY(sums_add(&y, call, op_input(call, 3)));
    sums_activate(&y, call, &f);
    return OXP_OK;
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
    sums_activate(&y, call, &f);
    return OXP_OK;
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
    sums_activate(&y, call, &f);
    return OXP_OK;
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
