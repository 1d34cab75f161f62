#include "model/traits.h"

#include "base/words.h"

#define ML_DOMAIN "ai.onnx.ml"

static const char *const operators_with[TRAIT_COUNT] = {
    [TRAIT_PRODUCT] = "Conv ConvTranspose MatMul Gemm Einsum Attention LSTM GRU RNN ms:FusedConv "
                      "ms:FusedGemm ms:FusedMatMul ms:Attention ms:MultiHeadAttention "
                      "ms:GroupQueryAttention ms:MoE nchwc:Conv",
    [TRAIT_QUANTISES] = "QuantizeLinear ms:QuantizeLinear",
    [TRAIT_DEQUANTISES] = "DequantizeLinear ms:DequantizeLinear",
    [TRAIT_QLINEAR] =
        "QLinearConv QLinearMatMul ms:QLinearConv ms:QGemm ms:QLinearAdd ms:QLinearMul "
        "ms:QLinearConcat ms:QLinearSigmoid ms:QLinearLeakyRelu ms:QLinearSoftmax "
        "ms:QLinearAveragePool ms:QLinearGlobalAveragePool ms:QLinearWhere "
        "ms:QLinearReduceMean",
    [TRAIT_INTEGER_PRODUCT] = "ConvInteger MatMulInteger",
    [TRAIT_READS_SHAPE] = "Shape Size",
    [TRAIT_MOVES] =
        "Identity Reshape Flatten Squeeze Unsqueeze Transpose Slice Split Gather Expand "
        "Tile DepthToSpace SpaceToDepth Crop",
    [TRAIT_COMMUTES] = "Add Mul Max Min Sum And Or",
    [TRAIT_SCATTERS] = "Scatter ScatterElements ScatterND",
    [TRAIT_TRANSCENDENTAL] =
        "Exp Log Sigmoid Tanh Erf Softmax LogSoftmax Softplus Gelu Swish Mish Elu Selu Celu Sin "
        "Cos "
        "Tan Sinh Cosh Atan ReduceLogSumExp LSTM GRU RNN Attention SwiGLU GeGLU ms:Gelu "
        "ms:FastGelu "
        "ms:BiasGelu ms:QuickGelu ms:Attention ms:MultiHeadAttention ms:GroupQueryAttention",
};

/* NULL for a domain that no list names. */
static const char *prefix_of(str domain)
{
    if (!domain.size)
        return "";
    if (str_is(domain, "com.microsoft.nchwc"))
        return "nchwc:";
    return str_is(domain, "com.microsoft") ? "ms:" : str_is(domain, ML_DOMAIN) ? "ml:" : NULL;
}

bool node_among(const oxp_node *node, const char *operators)
{
    const char *prefix = node && !node->body ? prefix_of(node->domain) : NULL;
    size_t skipped = str_of(prefix).size;
    for (str word; prefix && words_next(&word, &operators);)
        if (word.size == skipped + node->op_type.size && str_starts_with(word, prefix) &&
            str_equal((str){word.data + skipped, word.size - skipped}, node->op_type))
            return true;
    return false;
}

bool node_has_trait(const oxp_node *node, op_trait trait)
{
    return node_among(node, operators_with[trait]);
}

size_t product_factors(const oxp_node *node)
{
    if (!node_has_trait(node, TRAIT_PRODUCT))
        return 0;
    return node_among(node, "Attention LSTM GRU RNN ms:MultiHeadAttention ms:GroupQueryAttention")
               ? 3
               : 2;
}

const oxp_graph *node_body_at(const oxp_node *node, size_t at)
{
    if (!node)
        return NULL;
    if (node->body)
        return at ? NULL : node->body;
    for (size_t i = 0; i < node->attrs.count; i++) {
        const oxp_attr *attr = &node->attrs.items[i];
        if (attr->type != ATTR_GRAPH && attr->type != ATTR_GRAPHS)
            continue;
        if (at < attr->count)
            return attr->graphs[at];
        at -= attr->count;
    }
    return NULL;
}

bool node_has_body(const oxp_node *node)
{
    return node_body_at(node, 0) != NULL;
}

static bool any_inside(const oxp_node *node, bool (*holds)(const oxp_node *))
{
    const oxp_graph *body;
    for (size_t at = 0; (body = node_body_at(node, at)); at++)
        for (size_t i = 0; i < body->nodes.count; i++)
            if (holds(body->nodes.items[i]))
                return true;
    return false;
}

bool node_is_random(const oxp_node *node)
{
    if (node_is(node, "Dropout")) {
        const oxp_value *training = node_input(node, 2);
        const oxp_tensor *mode = training ? value_constant(training) : NULL;
        return training && !(mode && mode->count == 1 && tensor_int_at(mode, 0) == 0);
    }
    return node_among(node, "RandomNormal RandomNormalLike RandomUniform RandomUniformLike "
                            "Bernoulli Multinomial") ||
           any_inside(node, node_is_random);
}

bool node_is_discontinuous(const oxp_node *node)
{
    if (node_is(node, "Cast"))
        return !dtype_is_float(dtype_from_number(node_int(node, "to", 0)));
    return node_among(node, "Floor Ceil Round Sign Mod Less LessOrEqual Greater GreaterOrEqual "
                            "Equal ArgMax ArgMin TopK Hardmax NonZero NonMaxSuppression Unique "
                            "ThresholdedRelu Shrink DynamicQuantizeLinear ms:DynamicQuantizeMatMul "
                            "ms:QAttention ms:MatMulNBits ms:DynamicQuantizeLSTM ms:MoE ms:QMoE") ||
           node_has_trait(node, TRAIT_QUANTISES) || node_has_trait(node, TRAIT_QLINEAR) ||
           (node && str_is(node->domain, ML_DOMAIN)) || any_inside(node, node_is_discontinuous);
}

bool node_only_views(const oxp_node *node)
{
    if (node_is(node, "Cast"))
        return !node_is_discontinuous(node);
    return node_among(node, "Identity Reshape Flatten Squeeze Unsqueeze Dropout");
}
