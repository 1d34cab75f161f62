#include "trace/dependence.h"
#include "model/window.h"

#define SLOT(n) (1U << (n))
#define ALL_BUT_FIRST (~1U)

/* The inputs whose elements decide the shape of an operator's results. */
static const struct {
    const char *op_type;
    unsigned slots;
} sizing_inputs[] = {
    {"AffineGrid", SLOT(1)},
    {"BlackmanWindow", SLOT(0)},
    {"CenterCropPad", SLOT(1)},
    {"Col2Im", ALL_BUT_FIRST},
    {"Compress", SLOT(1)},
    {"ConstantOfShape", SLOT(0)},
    {"DFT", ALL_BUT_FIRST},
    {"Expand", SLOT(1)},
    {"HammingWindow", SLOT(0)},
    {"HannWindow", SLOT(0)},
    {"If", SLOT(0)},
    {"ImageDecoder", SLOT(0)},
    {"MaxUnpool", SLOT(2)},
    {"MelWeightMatrix", SLOT(0) | SLOT(1)},
    {"NonMaxSuppression", ~0U},
    {"NonZero", SLOT(0)},
    {"OneHot", SLOT(1)},
    {"Pad", SLOT(1) | SLOT(3)},
    {"Range", ~0U},
    {"Reshape", SLOT(1)},
    {"Resize", ALL_BUT_FIRST},
    {"STFT", SLOT(1) | SLOT(3)},
    {"SequenceAt", SLOT(1)},
    {"SequenceErase", SLOT(1)},
    {"Slice", ALL_BUT_FIRST},
    {"Split", SLOT(1)},
    {"SplitToSequence", SLOT(1)},
    {"Squeeze", SLOT(1)},
    {"StringNormalizer", SLOT(0)},
    {"StringSplit", SLOT(0)},
    {"Tile", ALL_BUT_FIRST},
    {"TopK", SLOT(1)},
    {"Unique", SLOT(0)},
    {"Unsqueeze", SLOT(1)},
    {"Upsample", SLOT(1)},
};

static bool decides_shape(const oxp_node *node, size_t slot)
{
    /* A loop's trip count may hang on anything that it reads. */
    if (node_is(node, "Loop") ||
        (slot == 1 && !node->domain.size && str_starts_with(node->op_type, "Reduce")))
        return true;
    for (size_t i = 0; slot < 32 && slot < node->inputs.count && i < COUNT_OF(sizing_inputs); i++)
        if (node_is(node, sizing_inputs[i].op_type))
            return sizing_inputs[i].slots >> slot & 1;
    return false;
}

static void follow_graph(uint8_t *flags, const oxp_graph *graph);

static void follow_call(uint8_t *flags, const oxp_node *node)
{
    const oxp_graph *body = node->body;
    for (size_t i = 0; i < body->inputs.count; i++)
        if (node_input(node, i))
            flags[body->inputs.items[i]->id] = flags[node_input(node, i)->id];
    follow_graph(flags, body);
    for (size_t i = 0; i < body->outputs.count; i++)
        if (node_output(node, i))
            flags[node_output(node, i)->id] = flags[body->outputs.items[i]->id];
}

static void follow_node(uint8_t *flags, const oxp_node *node)
{
    bool draws = str_starts_with(node->op_type, "Random") || node_is(node, "Bernoulli") ||
                 node_is(node, "Multinomial");
    uint8_t result = draws ? ELEMENTS_FROM_DATA : 0;
    for (size_t i = 0; i < node_read_count(node); i++) {
        uint8_t read = node_read(node, i) ? flags[node_read(node, i)->id] : 0;
        result |=
            read | (read & ELEMENTS_FROM_DATA && decides_shape(node, i) ? SHAPE_FROM_DATA : 0);
    }
    for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);) {
        /* What a loop carries may change its shape from trip to trip. */
        for (size_t i = 0; i < at.graph->inputs.count; i++)
            flags[at.graph->inputs.items[i]->id] =
                result | ELEMENTS_FROM_DATA | (node_is(node, "Scan") ? 0 : SHAPE_FROM_DATA);
        follow_graph(flags, at.graph);
        for (size_t i = 0; !node_is(node, "Loop") && i < at.graph->outputs.count; i++)
            result |= flags[at.graph->outputs.items[i]->id];
    }
    if (node_is(node, "Shape") || node_is(node, "Size"))
        result = (result & FROM_OPEN_SIZE) | (result & SHAPE_FROM_DATA ? ELEMENTS_FROM_DATA : 0);
    for (size_t i = 0; i < node->outputs.count; i++)
        if (node->outputs.items[i])
            flags[node->outputs.items[i]->id] = result;
}

static void follow_graph(uint8_t *flags, const oxp_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++)
        (graph->nodes.items[i]->body ? follow_call : follow_node)(flags, graph->nodes.items[i]);
}

oxp_status dependence_of_values(uint8_t **out, arena *memory, const oxp_model *model)
{
    *out = arena_alloc(memory, model->value_count, sizeof **out);
    if (!*out)
        return error_memory();
    const value_list *inputs = &model->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        const value_type *type = &inputs->items[i]->type;
        if (inputs->items[i]->initializer)
            continue;
        bool unshaped = type->rank < 0 || type->optional;
        uint8_t flags = ELEMENTS_FROM_DATA | (unshaped ? SHAPE_FROM_DATA : 0);
        for (int axis = 0; axis < type->rank; axis++)
            flags |= type->dims[axis].size < 0 ? FROM_OPEN_SIZE : 0;
        (*out)[inputs->items[i]->id] = flags;
    }
    follow_graph(*out, model->graph);
    return OXP_OK;
}
