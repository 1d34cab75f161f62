/* A window: some nodes of one graph, which can be run, or saved, as a model of their own. */
#ifndef OXP_MODEL_WINDOW_H
#define OXP_MODEL_WINDOW_H

#include "model/frame.h"

typedef struct window {
    const oxp_graph *graph; /* the main graph, a subgraph or a function's body */
    oxp_node *const *nodes; /* in the order of graph->nodes */
    size_t count;
} window;

window window_of_graph(const oxp_graph *graph);
/* The nodes of `graph` that `targets` need, going back until a value has no producer there or
 * `is_known` (which may be NULL) says yes. The targets themselves are not asked. */
OXP_CHECKED oxp_status window_behind(window *out, arena *memory, const oxp_graph *graph,
                                     oxp_value *const *targets, size_t target_count,
                                     bool (*is_known)(void *context, const oxp_value *value),
                                     void *context);
/* Sorts `nodes`, which are all of `graph`, and makes them a window. */
window window_of_nodes(const oxp_graph *graph, oxp_node **nodes, size_t count);
bool window_has(const window *w, const oxp_node *node);
bool window_produces(const window *w, const oxp_value *value);
/* Appends what the nodes read or capture and do not produce, constants too, each once. */
OXP_CHECKED oxp_status window_inputs(value_list *out, arena *memory, const window *w);
/* Appends what they produce for a node outside or as a graph's output. */
OXP_CHECKED oxp_status window_outputs(value_list *out, arena *memory, const window *w);
/* Appends all that they produce. */
OXP_CHECKED oxp_status window_products(value_list *out, arena *memory, const window *w);

/* What a node reads: its inputs, then its captures. An omitted input is NULL. */
size_t node_read_count(const oxp_node *node);
oxp_value *node_read(const oxp_node *node, size_t at);
/* The node of `graph` that is `node` or holds it, or NULL. */
oxp_node *node_within(const oxp_node *node, const oxp_graph *graph);

#endif
