#include "check/runtime/footprint.h"
#include "base/spill.h"
#include "model/traits.h"

typedef struct weight_count {
    size_t bytes;
    bool once; /* a weight that several nodes read counts for the first of them */
} weight_count;

static oxp_status add_weights(void *context, oxp_node *node)
{
    weight_count *sum = context;
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = node->inputs.items[i];
        const oxp_tensor *weight = value ? value_constant(value) : NULL;
        if (weight && (!sum->once || value->uses.items[0].node == node))
            sum->bytes += tensor_bytes(weight);
    }
    return OXP_OK;
}

size_t graph_weight_bytes(const oxp_graph *graph)
{
    weight_count sum = {.once = true};
    oxp_error_free(graph_walk(graph, add_weights, &sum));
    return sum.bytes;
}

size_t node_weight_bytes(const oxp_node *node)
{
    weight_count sum = {0};
    oxp_error_free(add_weights(&sum, (oxp_node *)node));
    const oxp_graph *body;
    for (size_t at = 0; (body = node_body_at(node, at)); at++)
        oxp_error_free(graph_walk(body, add_weights, &sum));
    return sum.bytes;
}

/* A float32 tensor that waits is also held in float64, and one that is judged has a float64 result
 * and scale beside it. The runtime packs a copy of a product's weights; a table that is only looked
 * up in stays in its file. With a disk to spill to, only the runtime's own mapping is left. */
void footprint_add(footprint *f, const oxp_node *node, size_t made, size_t carried)
{
    size_t weights = node_is(node, "Gather") ? 0 : node_weight_bytes(node);
    size_t needed = spill_keeps_budget() ? weights : 3 * carried + 5 * made + 2 * weights;
    f->made[node->order] = made;
    f->all_made += made;
    if (needed > f->least) {
        f->least = needed;
        f->fullest = node;
    }
}
