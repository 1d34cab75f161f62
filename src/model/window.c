#include "model/window.h"

#include "base/pointer_map.h"
#include <stdlib.h>

size_t node_read_count(const oxp_node *node)
{
    return node->inputs.count + node->captures.count;
}

oxp_value *node_read(const oxp_node *node, size_t at)
{
    return at < node->inputs.count ? node->inputs.items[at]
                                   : node->captures.items[at - node->inputs.count];
}

oxp_node *node_within(const oxp_node *node, const oxp_graph *graph)
{
    while (node && node->graph != graph)
        node = node->graph->parent;
    return (oxp_node *)node;
}

window window_of_graph(const oxp_graph *graph)
{
    return (window){graph, graph->nodes.items, graph->nodes.count};
}

static int by_order(const void *a, const void *b)
{
    size_t x = (*(oxp_node *const *)a)->order, y = (*(oxp_node *const *)b)->order;
    return (x > y) - (x < y);
}

window window_of_nodes(const oxp_graph *graph, oxp_node **nodes, size_t count)
{
    if (count)
        qsort(nodes, count, sizeof *nodes, by_order);
    return (window){graph, nodes, count};
}

static oxp_status add_producer(node_list *nodes, pointer_map *seen, arena *memory,
                               const oxp_graph *graph, const oxp_value *value)
{
    oxp_node *producer = value ? value->producer : NULL;
    if (!producer || producer->graph != graph || pointer_get(seen, producer))
        return OXP_OK;
    OXP_TRY(pointer_put(memory, seen, producer, producer));
    return VEC_PUSH(memory, nodes, producer);
}

oxp_status window_behind(window *out, arena *memory, const oxp_graph *graph,
                         oxp_value *const *targets, size_t target_count,
                         bool (*is_known)(void *context, const oxp_value *value), void *context)
{
    node_list nodes = {0};
    pointer_map seen = {0};
    for (size_t i = 0; i < target_count; i++)
        OXP_TRY(add_producer(&nodes, &seen, memory, graph, targets[i]));
    for (size_t next = 0; next < nodes.count; next++) {
        const oxp_node *node = nodes.items[next];
        for (size_t i = 0; i < node_read_count(node); i++) {
            const oxp_value *value = node_read(node, i);
            if (value && !(is_known && is_known(context, value)))
                OXP_TRY(add_producer(&nodes, &seen, memory, graph, value));
        }
    }
    *out = window_of_nodes(graph, nodes.items, nodes.count);
    return OXP_OK;
}

bool window_has(const window *w, const oxp_node *node)
{
    if (!node || node->graph != w->graph || !w->count)
        return false;
    return bsearch(&node, w->nodes, w->count, sizeof *w->nodes, by_order) != NULL;
}

bool window_produces(const window *w, const oxp_value *value)
{
    return value && window_has(w, value->producer);
}

oxp_status window_inputs(value_list *out, arena *memory, const window *w)
{
    pointer_map seen = {0};
    for (size_t n = 0; n < w->count; n++) {
        for (size_t i = 0; i < node_read_count(w->nodes[n]); i++) {
            oxp_value *value = node_read(w->nodes[n], i);
            if (!value || window_produces(w, value) || pointer_get(&seen, value))
                continue;
            OXP_TRY(pointer_put(memory, &seen, value, value));
            OXP_TRY(VEC_PUSH(memory, out, value));
        }
    }
    return OXP_OK;
}

static bool leaves(const window *w, const oxp_value *value)
{
    for (size_t i = 0; i < value->uses.count; i++)
        if (!window_has(w, node_within(value->uses.items[i].node, w->graph)))
            return true;
    return value->is_output;
}

static oxp_status list_products(value_list *out, arena *memory, const window *w, bool all)
{
    for (size_t n = 0; n < w->count; n++) {
        for (size_t i = 0; i < w->nodes[n]->outputs.count; i++) {
            oxp_value *value = w->nodes[n]->outputs.items[i];
            if (value && (all || leaves(w, value)))
                OXP_TRY(VEC_PUSH(memory, out, value));
        }
    }
    return OXP_OK;
}

oxp_status window_outputs(value_list *out, arena *memory, const window *w)
{
    return list_products(out, memory, w, false);
}

oxp_status window_products(value_list *out, arena *memory, const window *w)
{
    return list_products(out, memory, w, true);
}
