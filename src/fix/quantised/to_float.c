#include "fix/quantised/layers.h"

#include "fix/surgery.h"
#include "model/traits.h"
#include <math.h>

static oxp_status select_node(void *context, oxp_node *node)
{
    return VEC_PUSH(EDITOR_MEMORY((oxp_editor *)context), &((oxp_editor *)context)->selection,
                    node);
}

/* The nodes between a quantiser and its ends now move floats. */
static void forget_integer_types(oxp_editor *e, const oxp_node *end, const oxp_node *quantiser)
{
    for (oxp_value *value = node_input(end, 0); value->producer && value->producer != quantiser;
         value = node_input(value->producer, 0)) {
        VALUE_STATE(e, value)->unlisted = true;
        value->type = (value_type){.rank = -1};
    }
}

static oxp_value *activation(composer *c, const quant_layer *layer, const oxp_node *quantiser)
{
    oxp_value *x = node_input(quantiser, 0);
    const oxp_tensor *scale = value_constant(node_input(quantiser, 1));
    if (layer->low == 0 && isinf(layer->high))
        return compose(c, "Relu", x, NULL);
    dtype type = scale ? scale->type : DT_FLOAT32;
    if (isfinite(layer->low) && isfinite(layer->high) && graph_opset(c->graph, str_of("")) >= 11)
        return compose_all(c, "Clip",
                           (oxp_value *[]){x, compose_number(c, type, layer->low),
                                           compose_number(c, type, layer->high)},
                           3);
    if (isfinite(layer->low))
        x = compose(c, "Max", x, compose_number(c, type, layer->low));
    return isfinite(layer->high) ? compose(c, "Min", x, compose_number(c, type, layer->high)) : x;
}

/* The ends are found first, while every list of readers is as it was loaded. */
static oxp_status remove_quantiser(surgery *s, const quant_layer *layer, size_t at)
{
    oxp_editor *e = s->e;
    oxp_node *quantiser = surgery_node(s, layer->quantisers.items[at]);
    e->selection.count = 0;
    OXP_TRY(each_dequantiser(NULL, node_output(layer->quantisers.items[at], 0), select_node, e));
    for (size_t i = 0; i < e->selection.count; i++)
        forget_integer_types(e, surgery_node(s, e->selection.items[i]), quantiser);
    composer c = surgery_composer(s, quantiser);
    oxp_value *reals = at ? node_input(quantiser, 0) : activation(&c, layer, quantiser);
    OXP_TRY(c.status);
    OXP_TRY(editor_redirect(e, node_output(quantiser, 0), reals, NULL));
    for (size_t i = 0; i < e->selection.count; i++) {
        oxp_node *end = surgery_node(s, e->selection.items[i]);
        OXP_TRY(surgery_replace(s, node_output(end, 0), node_input(end, 0)));
    }
    e->selection.count = 0;
    return OXP_OK;
}

static oxp_status restore_weight(surgery *s, const quant_weight *weight)
{
    oxp_node *node = surgery_node(s, weight->node);
    const oxp_node *end = dynamic_product_end(weight->node);
    composer c = surgery_composer(s, node);
    oxp_value *result = compose_constant(&c, weight->original);
    if (end) {
        oxp_value *x = node_input(node_input(node, 0)->producer, 0);
        result = compose(&c, node_is(node, "ConvInteger") ? "Conv" : "MatMul", x, result);
        compose_copy_attrs(&c, node);
    } else if (node_among(node, "ms:MatMulNBits")) {
        result = compose(&c, "MatMul", node_input(node, 0), result);
        result = node_input(node, 5) ? compose(&c, "Add", result, node_input(node, 5)) : result;
    }
    OXP_TRY(c.status);
    return surgery_replace(s, node_output(end ? surgery_node(s, end) : node, 0), result);
}

static oxp_status change_layers(surgery *s, const quant_layers *layers, const bool *chosen)
{
    pointer_map restored = {0};
    for (size_t i = 0; i < layers->all.count; i++) {
        const quant_layer *layer = layers->all.items[i];
        for (size_t k = 0; chosen[i] && k < layer->quantisers.count; k++)
            OXP_TRY(remove_quantiser(s, layer, k));
        for (size_t k = 0; chosen[i] && k < layer->weights.count; k++) {
            const quant_weight *weight = layer->weights.items[k];
            bool has_own_layer = weight->layer != SIZE_MAX && weight->layer != i;
            if (!weight->original || has_own_layer || pointer_get(&restored, weight))
                continue;
            OXP_TRY(restore_weight(s, weight));
            OXP_TRY(pointer_put(EDITOR_MEMORY(s->e), &restored, weight, weight));
        }
    }
    return OXP_OK;
}

oxp_status layers_to_float(oxp_editor *e, const quant_layers *layers, const bool *chosen)
{
    surgery s;
    OXP_TRY(surgery_begin(&s, e));
    OXP_TRY(change_layers(&s, layers, chosen));
    return surgery_end(&s);
}
