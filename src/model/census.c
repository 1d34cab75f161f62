#include "model/census.h"

#include <stdlib.h>

typedef struct counter {
    model_census *census;
    arena *memory;
    str_map domains; /* to a map from operator to its op_count */
} counter;

static void count_parameters(model_census *census, dtype type, size_t count)
{
    census->parameters += count;
    census->parameters_by_type[type] += count;
    census->weight_bytes += type == DT_STRING ? 0 : dtype_stored_size(type, count);
}

/* Weights whose external data is missing count too, by their declared shapes. */
static void count_lost(model_census *census, const value_type *type)
{
    size_t count = 1;
    for (int i = 0; i < type->rank; i++)
        if (!checked_size(&count, count, (size_t)type->dims[i].size) || count > MAX_ELEMENTS)
            return;
    if (type->dtype)
        count_parameters(census, type->dtype, count);
}

static void count_initializers(model_census *census, const oxp_graph *graph)
{
    for (entry_kind kind = ENTRY_INITIALIZER; kind < ENTRY_KINDS; kind++) {
        for (size_t i = 0; i < graph->entries[kind].count; i++) {
            const oxp_value *value = graph->entries[kind].items[i].value;
            if (value->initializer)
                count_parameters(census, value->initializer->type, value->initializer->count);
            else
                count_lost(census, &value->type);
        }
    }
}

static oxp_status count_node(void *context, oxp_node *node)
{
    counter *c = context;
    str_map *ops = map_get(&c->domains, node->domain);
    if (!ops) {
        OXP_TRY(ARENA_NEW(&ops, c->memory, 1));
        OXP_TRY(map_put(c->memory, &c->domains, node->domain, ops));
    }
    op_count *op = map_get(ops, node->op_type);
    if (!op) {
        OXP_TRY(ARENA_NEW(&op, c->memory, 1));
        *op = (op_count){node->domain, node->op_type};
        OXP_TRY(map_put(c->memory, ops, node->op_type, op));
        OXP_TRY(VEC_PUSH(c->memory, &c->census->ops, op));
    }
    bool nested = node->graph->parent != NULL;
    op->outer += !nested;
    op->nested += nested;
    c->census->nested_nodes += nested;

    const oxp_tensor *constant = value_constant(node_output(node, 0));
    if (constant && dtype_is_float(constant->type) && constant->count > 1)
        count_parameters(c->census, constant->type, constant->count);
    for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);)
        count_initializers(c->census, at.graph);
    return OXP_OK;
}

static int by_frequency(const void *left, const void *right)
{
    const op_count *a = *(op_count *const *)left, *b = *(op_count *const *)right;
    size_t in_a = a->outer + a->nested, in_b = b->outer + b->nested;
    if (in_a != in_b)
        return in_a > in_b ? -1 : 1;
    int order = str_compare(a->domain, b->domain);
    return order ? order : str_compare(a->op_type, b->op_type);
}

oxp_status model_take_census(model_census *out, arena *memory, const oxp_model *model)
{
    *out = (model_census){0};
    counter c = {out, memory};
    count_initializers(out, model->graph);
    OXP_TRY(graph_walk(model->graph, count_node, &c));
    if (out->ops.count)
        qsort((void *)out->ops.items, out->ops.count, sizeof *out->ops.items, by_frequency);
    return OXP_OK;
}
