#include "check/footprint.h"

static oxp_status add_weights(void *context, oxp_node *node)
{
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = node->inputs.items[i];
        const oxp_tensor *weight = value ? value_constant(value) : NULL;
        *(size_t *)context += weight ? tensor_bytes(weight) : 0;
    }
    return OXP_OK;
}

size_t node_weight_bytes(const oxp_node *node)
{
    size_t bytes = 0;
    oxp_error_free(add_weights(&bytes, (oxp_node *)node));
    for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);)
        oxp_error_free(graph_walk(at.graph, add_weights, &bytes));
    if (node->body)
        oxp_error_free(graph_walk(node->body, add_weights, &bytes));
    return bytes;
}

/* A float32 tensor that waits is also held in float64, and one that is judged has a float64 result
 * and scale beside it. The runtime packs a copy of a product's weights; a table that is only looked
 * up in stays in its file. */
void footprint_add(footprint *f, const oxp_node *node, size_t made, size_t carried)
{
    size_t weights = node_is(node, "Gather") ? 0 : node_weight_bytes(node);
    size_t needed = 3 * carried + 5 * made + 2 * weights;
    f->made[node->order] = made;
    f->all_made += made;
    if (needed > f->least) {
        f->least = needed;
        f->fullest = node;
    }
}
