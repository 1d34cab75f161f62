#include "fix/quantised/layers.h"

#include "check/limits/grid.h"
#include "fix/quantised/originals.h"
#include "model/traits.h"
#include <math.h>

#define RELU6_TOP 6

/* Its results lie on the grid of its input in this slot. */
static bool keeps_grid(const oxp_node *node, size_t slot)
{
    return node_among(node, "Concat") ||
           (slot == 0 && (node_has_trait(node, TRAIT_MOVES) || node_among(node, "MaxPool Resize")));
}

oxp_status each_dequantiser(bool *others, const oxp_value *codes,
                            oxp_status (*visit)(void *context, oxp_node *node), void *context)
{
    if (others && codes)
        *others |= codes->is_output;
    for (size_t i = 0; codes && i < codes->uses.count; i++) {
        value_use use = codes->uses.items[i];
        if (use.slot == 0 && node_has_trait(use.node, TRAIT_DEQUANTISES)) {
            OXP_TRY(visit ? visit(context, use.node) : OXP_OK);
        } else if (keeps_grid(use.node, use.slot) && !node_among(use.node, "Concat")) {
            size_t count = node_among(use.node, "MaxPool") ? 1 : use.node->outputs.count;
            for (size_t k = 0; k < count; k++)
                OXP_TRY(each_dequantiser(others, node_output(use.node, k), visit, context));
        } else if (others) {
            *others |= !node_has_trait(use.node, TRAIT_READS_SHAPE);
        }
    }
    return OXP_OK;
}

static oxp_node *only_reader(const oxp_node *node, const char *operators)
{
    const oxp_value *result = node ? node_output(node, 0) : NULL;
    bool one =
        result && !result->is_output && result->uses.count == 1 && !result->uses.items[0].slot;
    return one && node_among(result->uses.items[0].node, operators) ? result->uses.items[0].node
                                                                    : NULL;
}

oxp_node *dynamic_product_end(const oxp_node *product)
{
    if (!node_has_trait(product, TRAIT_INTEGER_PRODUCT) || !node_input(product, 0) ||
        !node_among(node_input(product, 0)->producer, "DynamicQuantizeLinear"))
        return NULL;
    oxp_node *end = only_reader(only_reader(product, "Cast"), "Mul");
    const oxp_node *scales = end && node_input(end, 1) ? node_input(end, 1)->producer : NULL;
    const oxp_value *own = node_among(scales, "Mul") ? node_input(scales, 1) : NULL;
    return own && value_constant(own) && value_constant(own)->count ? end : NULL;
}

/* What is stored of the weight that this node holds or makes; NULL if it is no such node. */
static const oxp_tensor *weight_codes(const oxp_node *node)
{
    if (node_among(node, "ms:MatMulNBits") || dynamic_product_end(node))
        return node_input(node, 1) ? value_constant(node_input(node, 1)) : NULL;
    const oxp_value *codes = node_has_trait(node, TRAIT_DEQUANTISES) ? node_input(node, 0) : NULL;
    if (codes && node_has_trait(codes->producer, TRAIT_QUANTISES))
        codes = node_input(codes->producer, 0);
    const oxp_tensor *stored = codes ? value_constant(codes) : NULL;
    return stored && stored->type != DT_INT32 ? stored : NULL;
}

static oxp_status find_quantised(void *context, oxp_node *node)
{
    *(bool *)context |= node_has_trait(node, TRAIT_DEQUANTISES) || weight_codes(node) ||
                        node_has_trait(node, TRAIT_QLINEAR);
    return OXP_OK;
}

bool model_is_quantised(const oxp_model *model)
{
    bool found = false;
    oxp_error_free(graph_walk(model->graph, find_quantised, &found));
    return found;
}

oxp_status changes_add_layer(change_log *log, const quant_layer *layer)
{
    for (size_t i = 0; i < layer->products.count; i++)
        OXP_TRY(changes_keep_float(log, layer->products.items[i]));
    if (!layer->quantisers.count) {
        node_list own = {&layer->weights.items[0]->node, 1};
        return changes_add(log, layer->products.count ? &layer->products : &own,
                           "took the reference's weight, in float");
    }
    const oxp_value *tensor = node_input(layer->quantisers.items[0], 0);
    if (layer->products.count)
        return changes_add(log, &layer->products, "returned to float, with its input \"%.*s\"",
                           STR_ARG(tensor->name));
    if (tensor->producer)
        OXP_TRY(changes_keep_float(log, tensor->producer));
    return changes_add(log, &layer->quantisers, "left \"%.*s\" in float", STR_ARG(tensor->name));
}

static const oxp_node *behind_moves(const oxp_value *value)
{
    while (value && value->producer && keeps_grid(value->producer, 0))
        value = node_input(value->producer, 0);
    return value ? value->producer : NULL;
}

typedef struct finder {
    quant_layers *layers;
    quant_layer *layer; /* that is being filled */
    VEC(quant_weight *) weights;
    pointer_map seen;  /* by value, to the layer that has looked at its readers */
    pointer_map alone; /* weights that a layer with one product has */
} finder;

static oxp_status add_once(arena *memory, node_list *list, oxp_node *node)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == node)
            return OXP_OK;
    return VEC_PUSH(memory, list, node);
}

static bool is_product(const oxp_node *node)
{
    return node_has_trait(node, TRAIT_PRODUCT) || node_has_trait(node, TRAIT_INTEGER_PRODUCT) ||
           node_among(node, "ms:MatMulNBits QLinearConv QLinearMatMul ms:QGemm");
}

static oxp_status add_readers(finder *f, const oxp_value *value)
{
    arena *memory = &f->layers->memory;
    if (!value || pointer_get(&f->seen, value) == f->layer)
        return OXP_OK;
    OXP_TRY(pointer_put(memory, &f->seen, value, f->layer));
    for (size_t i = 0; i < value->uses.count; i++) {
        oxp_node *reader = value->uses.items[i].node;
        bool moves = keeps_grid(reader, value->uses.items[i].slot);
        for (size_t k = 0; moves && k < reader->outputs.count; k++)
            OXP_TRY(add_readers(f, reader->outputs.items[k]));
        if (is_product(reader))
            OXP_TRY(add_once(memory, &f->layer->products, reader));
        for (size_t k = 0; !moves && f->layer->quantisers.count && k < reader->inputs.count; k++) {
            const oxp_node *source = behind_moves(reader->inputs.items[k]);
            quant_weight *weight = source ? pointer_get(&f->layers->weight_of, source) : NULL;
            if (weight)
                OXP_TRY(VEC_PUSH(memory, &f->layer->weights, weight));
        }
    }
    return OXP_OK;
}

static oxp_status add_dequantised(void *context, oxp_node *node)
{
    return add_readers(context, node_output(node, 0));
}

static quant_grid grid_of(const oxp_node *quantiser)
{
    return grid_at(quantiser, 1, DT_UINT8, &(frame){0});
}

/* The layer whose grid this quantiser only repeats, or NULL. */
static quant_layer *earlier_layer(const finder *f, const oxp_node *node)
{
    const oxp_node *undone = behind_moves(node_input(node, 0));
    if (!node_has_trait(undone, TRAIT_DEQUANTISES))
        return NULL;
    const oxp_node *first = behind_moves(node_input(undone, 0));
    quant_grid ours = grid_of(node), theirs = grid_of(undone);
    bool same = ours.step && ours.step == theirs.step && ours.zero == theirs.zero &&
                !node_among(node_input(node, 0)->producer, "Concat");
    return same && first ? pointer_get(&f->layers->layer_of, first) : NULL;
}

static double bound_of(const oxp_node *clip, size_t slot, const char *attribute, double none)
{
    const oxp_value *bound = node_input(clip, slot);
    const oxp_tensor *constant = bound ? value_constant(bound) : NULL;
    return constant && constant->count ? tensor_double_at(constant, 0)
           : clip->opset < 11          ? node_float(clip, attribute, none)
                                       : none;
}

/* A quantiser drops a Relu or a Clip that its range makes needless. The reference knows, if it
 * still has the tensor's name; else a range that starts at 0 behind a sum is taken for one. */
static void find_activation(quant_layer *layer, const oxp_model *reference)
{
    const oxp_node *quantiser = layer->quantisers.items[0];
    const oxp_value *input = node_input(quantiser, 0), *codes = node_output(quantiser, 0);
    if (!input->producer || node_among(input->producer, "Relu Clip"))
        return;
    const oxp_value *theirs = reference ? graph_find_value(reference->graph, input->name) : NULL;
    const oxp_value *undone = codes->uses.count ? node_output(codes->uses.items[0].node, 0) : NULL;
    if (reference && !theirs && undone)
        theirs = graph_find_value(reference->graph, undone->name);
    quant_grid grid = grid_of(quantiser);
    if (theirs && node_among(theirs->producer, "Clip")) {
        layer->low = bound_of(theirs->producer, 1, "min", -INFINITY);
        layer->high = bound_of(theirs->producer, 2, "max", INFINITY);
    } else if (theirs && node_among(theirs->producer, "Relu")) {
        layer->low = 0;
    } else if (grid.step && grid.zero == (double)dtype_min(grid.type) &&
               (theirs
                    ? theirs->uses.count == 1 && node_among(theirs->uses.items[0].node, "Relu Clip")
                    : is_product(input->producer) ||
                          node_among(input->producer, "Add BatchNormalization"))) {
        double top = ((double)dtype_max(grid.type) - grid.zero) * grid.step;
        layer->low = 0;
        layer->high = fabs(top - RELU6_TOP) < grid.step / 2 ? RELU6_TOP : INFINITY;
    }
}

static oxp_status begin_layer(finder *f)
{
    OXP_TRY(ARENA_NEW(&f->layer, &f->layers->memory, 1));
    f->layer->low = -INFINITY;
    f->layer->high = INFINITY;
    return VEC_PUSH(&f->layers->memory, &f->layers->all, f->layer);
}

static oxp_status add_quantiser(void *context, oxp_node *node)
{
    finder *f = context;
    if (!node_has_trait(node, TRAIT_QUANTISES) || node->graph->function || !node_input(node, 0) ||
        !node_output(node, 0) || value_constant(node_input(node, 0)))
        return OXP_OK;
    bool others = false;
    OXP_TRY(each_dequantiser(&others, node_output(node, 0), NULL, NULL));
    if (others)
        return OXP_OK;
    bool is_first = !(f->layer = earlier_layer(f, node));
    if (is_first)
        OXP_TRY(begin_layer(f));
    OXP_TRY(VEC_PUSH(&f->layers->memory, &f->layer->quantisers, node));
    OXP_TRY(pointer_put(&f->layers->memory, &f->layers->layer_of, node, f->layer));
    if (is_first)
        find_activation(f->layer, f->layers->reference);
    return each_dequantiser(NULL, node_output(node, 0), add_dequantised, f);
}

static oxp_status add_weight(void *context, oxp_node *node)
{
    finder *f = context;
    quant_layers *layers = f->layers;
    layers->products += is_product(node);
    layers->float_products +=
        node_has_trait(node, TRAIT_PRODUCT) &&
        !node_has_trait(behind_moves(node_input(node, 0)), TRAIT_DEQUANTISES) &&
        !node_has_trait(behind_moves(node_input(node, 1)), TRAIT_DEQUANTISES);
    if (!weight_codes(node) || node->graph->function)
        return OXP_OK;
    quant_weight *weight;
    OXP_TRY(ARENA_NEW(&weight, &layers->memory, 1));
    *weight = (quant_weight){node, weight_codes(node), .layer = SIZE_MAX};
    OXP_TRY(pointer_put(&layers->memory, &layers->weight_of, node, weight));
    return VEC_PUSH(&layers->memory, &f->weights, weight);
}

/* A weight is a layer too, unless its product's input is one that has no other product. */
static oxp_status add_weight_layers(finder *f)
{
    quant_layers *layers = f->layers;
    for (size_t i = 0; i < layers->all.count; i++) {
        const quant_layer *layer = layers->all.items[i];
        for (size_t k = 0; layer->products.count <= 1 && k < layer->weights.count; k++)
            OXP_TRY(pointer_put(&layers->memory, &f->alone, layer->weights.items[k], layer));
    }
    for (size_t i = 0; i < f->weights.count; i++) {
        quant_weight *weight = f->weights.items[i];
        layers->orphans += !weight->original;
        if (!weight->original || pointer_get(&f->alone, weight))
            continue;
        weight->layer = layers->all.count;
        OXP_TRY(begin_layer(f));
        OXP_TRY(VEC_PUSH(&layers->memory, &f->layer->weights, weight));
        OXP_TRY(is_product(weight->node)
                    ? VEC_PUSH(&layers->memory, &f->layer->products, weight->node)
                    : add_readers(f, node_output(weight->node, 0)));
    }
    return OXP_OK;
}

oxp_status layers_find(quant_layers *layers)
{
    finder f = {layers};
    OXP_TRY(graph_walk(layers->model->graph, add_weight, &f));
    if (layers->reference)
        OXP_TRY(find_originals(layers, f.weights.items, f.weights.count));
    OXP_TRY(graph_walk(layers->model->graph, add_quantiser, &f));
    return add_weight_layers(&f);
}

void layers_free(quant_layers *layers)
{
    for (size_t i = 0; i < layers->held.count; i++)
        tensor_unref(layers->held.items[i]);
    arena_free(&layers->memory);
    *layers = (quant_layers){0};
}
