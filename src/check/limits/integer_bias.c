#include "check/limits/integer_bias.h"

#include "model/traits.h"
#include <math.h>

static const oxp_tensor *scale_behind(const oxp_node *node, size_t slot)
{
    const oxp_value *value = node_input(node, slot);
    return value && node_has_trait(value->producer, TRAIT_DEQUANTISES) &&
                   node_input(value->producer, 1)
               ? value_constant(node_input(value->producer, 1))
               : NULL;
}

static bool is_quantised_next(const oxp_node *node)
{
    const oxp_value *result = node_output(node, 0);
    const oxp_node *next = result && result->uses.count ? result->uses.items[0].node : NULL;
    return node_among(next, "Relu Clip") ? is_quantised_next(next)
                                         : node_has_trait(next, TRAIT_QUANTISES);
}

static oxp_status round_bias(frame *scope, const oxp_node *node)
{
    const oxp_value *value = node_input(node, 2);
    const oxp_tensor *bias = value ? value_constant(value) : NULL, *x = scale_behind(node, 0),
                     *w = scale_behind(node, 1);
    if (!bias || bias->type != DT_FLOAT32 || !x || x->count != 1 || !w ||
        (w->count != 1 && w->count != bias->count) || !is_quantised_next(node))
        return OXP_OK;
    oxp_tensor *rounded;
    OXP_TRY(tensor_new(&rounded, NULL, bias->type, FORM_WIDE, bias->rank, bias->dims));
    for (size_t i = 0; i < bias->count; i++) {
        float step = (float)tensor_double_at(x, 0) * (float)tensor_double_at(w, i % w->count);
        rounded->f[i] = rintf((float)tensor_double_at(bias, i) / step) * step;
    }
    oxp_status status = frame_put(scope, value, rounded);
    tensor_unref(rounded);
    return status;
}

oxp_status integer_biases_round(frame *scope, const window *nodes)
{
    for (size_t n = 0; n < nodes->count; n++)
        if (node_among(nodes->nodes[n], "Conv ConvTranspose Gemm"))
            OXP_TRY(round_bias(scope, nodes->nodes[n]));
    return OXP_OK;
}
