#include "check/limits/roles.h"

#include <string.h>

bool roles_have(const value_roles *roles, const oxp_value *value, unsigned role)
{
    return value && value->id < roles->model->value_count && (roles->flags[value->id] & role);
}

bool roles_computes(const value_roles *roles, const oxp_node *node)
{
    for (size_t i = 0; i < node->outputs.count; i++)
        if (roles_have(roles, node->outputs.items[i], ROLE_DATA))
            return true;
    return false;
}

static void give(value_roles *roles, const oxp_value *value, unsigned role)
{
    if (value && value->id < roles->model->value_count)
        roles->flags[value->id] |= role;
}

static void mark_quantised(value_roles *roles, const oxp_node *node)
{
    static const struct {
        const char *types;
        unsigned slots;
        unsigned role;
    } readers[] = {
        {"DequantizeLinear ms:DequantizeLinear ms:QLinearSigmoid ms:QLinearLeakyRelu "
         "ms:QLinearAveragePool "
         "ms:QLinearGlobalAveragePool ms:QLinearSoftmax ms:GatherBlockQuantized",
         0x1, ROLE_QUANTISED},
        {"QLinearConv ms:QLinearConv QLinearMatMul ms:QLinearAdd ms:QLinearMul ms:QGemm", 0x9,
         ROLE_QUANTISED},
        {"MatMulInteger ConvInteger ms:MatMulIntegerToFloat ms:QAttention", 0x3, ROLE_QUANTISED},
        {"ms:DynamicQuantizeMatMul", 0x2, ROLE_QUANTISED},
        {"ms:DynamicQuantizeLSTM", 0x6, ROLE_QUANTISED},
        {"ms:QLinearConcat", 0x24924924, ROLE_QUANTISED},
        {"ms:MatMulNBits", 0x2, ROLE_QUANTISED | ROLE_NIBBLES},
    };
    for (size_t r = 0; r < COUNT_OF(readers); r++) {
        if (!node_among(node, readers[r].types))
            continue;
        roles->quantised = true;
        for (size_t i = 0; i < MIN(node->inputs.count, 32); i++)
            if (readers[r].slots >> i & 1)
                give(roles, node->inputs.items[i], readers[r].role);
    }
}

static bool reads_data(const value_roles *roles, const oxp_node *node)
{
    if (node_has_trait(node, TRAIT_READS_SHAPE))
        return false;
    size_t count = node_is(node, "CastLike") ? 1 : node_read_count(node);
    for (size_t i = 0; i < MIN(count, node_read_count(node)); i++)
        if (roles_have(roles, node_read(node, i), ROLE_DATA))
            return true;
    return node_is_random(node);
}

static bool reads_sizes(const value_roles *roles, const oxp_node *node)
{
    for (size_t i = 0; i < node_read_count(node); i++)
        if (roles_have(roles, node_read(node, i),
                       node_is(node, "CastLike") ? ROLE_SIZED : ROLE_DATA | ROLE_SIZED))
            return true;
    return false;
}

static void spread_forwards(value_roles *roles, const oxp_graph *graph)
{
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const oxp_node *node = graph->nodes.items[n];
        bool data = reads_data(roles, node);
        const oxp_graph *body;
        for (size_t at = 0; (body = node_body_at(node, at)); at++) {
            for (size_t i = 0; i < body->inputs.count; i++)
                if (node->body ? roles_have(roles, node_input(node, i), ROLE_DATA) : data)
                    give(roles, body->inputs.items[i], ROLE_DATA);
            spread_forwards(roles, body);
        }
        unsigned role = data ? ROLE_DATA : reads_sizes(roles, node) ? ROLE_SIZED : 0;
        for (size_t i = 0; i < node->outputs.count; i++)
            give(roles, node->outputs.items[i], role);
        mark_quantised(roles, node);
    }
}

static void spread_backwards(value_roles *roles, const oxp_graph *graph)
{
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const oxp_node *node = graph->nodes.items[n];
        const oxp_graph *body;
        for (size_t at = 0; (body = node_body_at(node, at)); at++)
            spread_backwards(roles, body);
        bool sizes = node_among(node, "Range Resize Upsample") ||
                     (node_is_discontinuous(node) && !roles_computes(roles, node));
        for (size_t i = 0; i < node->outputs.count; i++)
            sizes |= roles_have(roles, node->outputs.items[i], ROLE_SIZING);
        for (size_t i = 0;
             sizes && !node_has_trait(node, TRAIT_READS_SHAPE) && i < node->inputs.count; i++)
            if (!roles_have(roles, node->inputs.items[i], ROLE_DATA))
                give(roles, node->inputs.items[i], ROLE_SIZING);
    }
}

oxp_status roles_find(value_roles *out, arena *memory, const oxp_model *model)
{
    *out = (value_roles){.model = model};
    OXP_TRY(ARENA_NEW(&out->flags, memory, model->value_count));
    for (size_t i = 0; i < model->graph->inputs.count; i++)
        if (!model->graph->inputs.items[i]->initializer)
            give(out, model->graph->inputs.items[i], ROLE_DATA);
    spread_forwards(out, model->graph);
    spread_backwards(out, model->graph);
    return OXP_OK;
}

oxp_status roles_working_nodes(window *out, arena *memory, const value_roles *roles,
                               const window *w)
{
    node_list nodes = {0};
    for (size_t i = 0; i < w->count; i++)
        if (roles_computes(roles, w->nodes[i]))
            OXP_TRY(VEC_PUSH(memory, &nodes, w->nodes[i]));
    bool none = nodes.count == 0;
    for (size_t i = 0; none && i < w->count; i++)
        if (!node_is(w->nodes[i], "Constant"))
            OXP_TRY(VEC_PUSH(memory, &nodes, w->nodes[i]));
    *out = (window){w->graph, nodes.items, nodes.count};
    return OXP_OK;
}
