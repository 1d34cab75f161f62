/* The share of the two models' nodes that have a partner, each counted by how like it the partner
 * is. Any two networks have a Relu after a Conv, so a node is only as alike as what feeds it. */
#include "diff/differ.h"

#define LAYER_WORTH 3.0    /* of a node with weights, against 1 for any other */
#define CARRIER_WORTH 0.25 /* of a Cast or a quantiser, which is no part of an architecture */
#define NEW_PRODUCER 0.6   /* the likeness of what feeds a node, where that came or went */
#define WIRING_SHARE 0.75  /* what a node loses when all its inputs come from elsewhere */
#define PRODUCER_SHARE 0.7 /* and when what feeds it is nothing like before */

typedef struct totals {
    double worth, earned;
} totals;

static double worth_of(const oxp_node *node)
{
    if (node_only_carries(node))
        return CARRIER_WORTH;
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = stored_behind(node->inputs.items[i]);
        const oxp_tensor *t = value_constant(value);
        if (value && (value->damage || (t && t->count > 1 && !value_is_setting(value))))
            return LAYER_WORTH;
    }
    return 1;
}

/* NULL for a node without a partner. */
static const likeness *likeness_of(const differ *d, int side, const oxp_node *node)
{
    const oxp_node *partner = d->pairs.nodes[side][node->id];
    return partner ? &d->likenesses[(side == SIDE_A ? node : partner)->id] : NULL;
}

static double producers_likeness(const differ *d, int side, const oxp_node *node)
{
    double sum = 0, count = 0;
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = node->inputs.items[i];
        if (!value || !value->producer || value_is_stored(value))
            continue;
        const likeness *alike = likeness_of(d, side, value->producer);
        sum += alike ? alike->own : node_only_carries(value->producer) ? 1 : NEW_PRODUCER;
        count++;
    }
    return count > 0 ? sum / count : 1;
}

static double score_of(const differ *d, int side, const oxp_node *node)
{
    const likeness *alike = likeness_of(d, side, node);
    if (!alike)
        return 0;
    return alike->own * (1 - WIRING_SHARE * (1 - alike->wiring)) *
           (1 - PRODUCER_SHARE * (1 - producers_likeness(d, side, node)));
}

/* A function counts once, by its definition, however often it is called. */
static void add_graph(differ *d, totals *sum, int side, const oxp_graph *graph)
{
    d->out->summary[ROW_NODES].of[side] += graph->nodes.count;
    d->out->summary[ROW_INITIALIZERS].of[side] +=
        graph->entries[ENTRY_INITIALIZER].count + graph->entries[ENTRY_SPARSE_INITIALIZER].count;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const oxp_node *node = graph->nodes.items[i];
        if (node_is_stored(node))
            continue;
        double worth = worth_of(node);
        sum->worth += worth;
        sum->earned += worth * score_of(d, side, node);
        for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);)
            add_graph(d, sum, side, at.graph);
    }
}

void measure_similarity(differ *d)
{
    totals sum = {0};
    for (int side = 0; side < SIDES; side++) {
        const oxp_model *model = d->pairs.models[side];
        add_graph(d, &sum, side, model->graph);
        for (size_t i = 0; i < model->functions.count; i++)
            add_graph(d, &sum, side, model->functions.items[i].graph);
    }
    d->out->similarity = sum.worth > 0 ? sum.earned / sum.worth : 1;
}
