/* ONNX Runtime's mixtures of experts, MoE and QMoE. Here are their weights; the arithmetic is in
 * support/experts.c. Older files give a weight's last two axes in the other order, with the same
 * bytes, so only its size is read from its shape. */
#include "sim/support/experts.h"
#include "sim/support/netop.h"
#include "sim/support/quantization.h"

#define SHARED_ATTRIBUTES                                                           \
    "activation_alpha activation_beta activation_type k normalize_routing_weights " \
    "swiglu_fusion swiglu_limit swiglu_limit_after_activation use_sparse_mixer"

static void read_plain_row(double *row, const expert_layer *layer, size_t index)
{
    tensor_read_doubles(row, layer->weight, index * layer->inputs, layer->inputs);
}

static oxp_status moe(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"FFFfFfff", 1, SHARED_ATTRIBUTES}));
    mixture m;
    size_t counts[EXPERT_LAYERS];
    OXP_TRY(mixture_start(&m, call));
    for (size_t i = 0; i < EXPERT_LAYERS; i++) {
        const oxp_tensor *weight = op_input(call, 2 + 2 * i);
        m.layers[i] = (expert_layer){
            .read_row = read_plain_row, .weight = weight, .bias = op_input(call, 3 + 2 * i)};
        counts[i] = weight ? weight->count : 0;
    }
    OXP_TRY(mixture_size_layers(&m, counts));
    return mixture_run(call, &m);
}

/* Each row has `blocks` scales. Zero points are packed along the blocks of a row, or where a row
 * is one block and the scales have two axes, along the rows of an expert. */
typedef struct integer_weight {
    const uint8_t *codes, *zeros;
    const oxp_tensor *scales;
    unsigned bits;
    size_t blocks, zeros_in_line;
} integer_weight;

static size_t line_bytes(const integer_weight *w)
{
    return (w->zeros_in_line * w->bits + 7) / 8;
}

static void read_integer_row(double *row, const expert_layer *layer, size_t index)
{
    const integer_weight *w = layer->weight;
    size_t run = layer->inputs / w->blocks;
    for (size_t part = 0; part < w->blocks; part++) {
        size_t at = index * w->blocks + part;
        double scale = tensor_double_at(w->scales, at);
        int zero = w->zeros ? packed_code(w->zeros + at / w->zeros_in_line * line_bytes(w),
                                          at % w->zeros_in_line, w->bits)
                            : 1 << (w->bits - 1);
        for (size_t i = part * run; i < (part + 1) * run; i++)
            row[i] = (packed_code(w->codes, index * layer->inputs + i, w->bits) - zero) * scale;
    }
}

static oxp_status read_codes(integer_weight *w, size_t *count, op_call *call, size_t which)
{
    static const char *const widths[EXPERT_LAYERS] = {
        "fc1_expert_weight_bits", "fc2_expert_weight_bits", "fc3_expert_weight_bits"};
    const oxp_tensor *codes = op_input(call, 2 + 3 * which), *zeros = op_input(call, 11 + which);
    *w = (integer_weight){.scales = op_input(call, 3 + 3 * which)};
    *count = 0;
    if (!codes)
        return OXP_OK;
    int64_t bits = node_int(call->node, "expert_weight_bits", 4);
    OXP_TRY(code_width(&w->bits, node_int(call->node, widths[which], bits)));
    if (codes->type != DT_UINT8 || !w->scales || (zeros && zeros->type != DT_UINT8))
        return op_invalid("fc%zu needs scales, and weights and zero points of uint8", which + 1);
    *count = codes->count * (8 / w->bits);
    OXP_TRY(stored_bytes(&w->codes, call, codes));
    return stored_bytes(&w->zeros, call, zeros);
}

static oxp_status read_blocks(integer_weight *w, mixture *m, const op_call *call, size_t which)
{
    expert_layer *layer = &m->layers[which];
    int64_t size = node_int(call->node, "block_size", 0);
    bool blocked = w->scales->rank == 3 && size > 0;
    if (blocked && layer->inputs % (size_t)size)
        return op_invalid("block_size is %lld, which does not divide fc%zu's %zu inputs",
                          (long long)size, which + 1, layer->inputs);
    size_t rows = m->experts * layer->outputs;
    w->blocks = blocked ? layer->inputs / (size_t)size : 1;
    w->zeros_in_line = blocked ? w->blocks : layer->outputs;
    OXP_TRY(check_count(w->scales, "a tensor of scales", rows * w->blocks));
    OXP_TRY(check_count(op_input(call, 11 + which), "a tensor of zero points",
                        (blocked ? rows : m->experts) * line_bytes(w)));
    /* As the operator's definition says. */
    bool int8 = w->bits == 8 || node_int(call->node, "accuracy_level", 0) == 4;
    layer->int8_block = blocked && int8 ? (size_t)size : 0;
    return OXP_OK;
}

static oxp_status quantized_moe(op_call *call)
{
    if (!str_is(node_string(call->node, "quant_type", "int"), "int") ||
        node_int(call->node, "weights_prepacked", -1) > 0)
        return op_unsupported("weights that are floating or prepacked are not implemented");
    const char *attributes = SHARED_ATTRIBUTES
        " accuracy_level block_size expert_weight_bits fc1_expert_weight_bits "
        "fc2_expert_weight_bits fc3_expert_weight_bits quant_type weights_prepacked";
    OXP_TRY(check_signature(call, (signature){"FFIffIffiffiiif", 1, attributes}));
    mixture m;
    integer_weight weights[EXPERT_LAYERS];
    size_t counts[EXPERT_LAYERS];
    OXP_TRY(mixture_start(&m, call));
    for (size_t i = 0; i < EXPERT_LAYERS; i++) {
        OXP_TRY(read_codes(&weights[i], &counts[i], call, i));
        m.layers[i] = (expert_layer){.read_row = read_integer_row,
                                     .weight = op_input(call, 2 + 3 * i) ? &weights[i] : NULL,
                                     .bias = op_input(call, 4 + 3 * i)};
    }
    OXP_TRY(mixture_size_layers(&m, counts));
    for (size_t i = 0; i < EXPERT_LAYERS && m.layers[i].weight; i++)
        OXP_TRY(read_blocks(&weights[i], &m, call, i));
    m.shares = op_input(call, 14);
    OXP_TRY(check_shape(m.shares, "router_weights", 2, op_input(call, 1)->dims));
    return mixture_run(call, &m);
}

const op_def mixture_ops[] = {
    {"MoE", moe, ROUNDING_SCALED, .unwidened = OP_INPUT(2) | OP_INPUT(4) | OP_INPUT(6),
     .domain = DOMAIN_MICROSOFT},
    {"QMoE", quantized_moe, ROUNDING_SCALED,
     .unwidened =
         ~(OP_INPUT(0) | OP_INPUT(1) | OP_INPUT(4) | OP_INPUT(7) | OP_INPUT(10) | OP_INPUT(14)),
     .domain = DOMAIN_MICROSOFT},
    {0},
};
