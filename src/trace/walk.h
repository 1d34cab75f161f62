/* Getting at any values of a model, on any engine, in little memory. */
#ifndef OXP_TRACE_WALK_H
#define OXP_TRACE_WALK_H

#include "engine/engine.h"

typedef struct walk_options {
    engine *engine;
    bool optimised;
    const monitor *watcher;
} walk_options;

/* Runs what `wanted` needs, a few nodes at a time, and hands each of them over once, in the order
 * of the nodes. They are results of nodes, at any depth. One in a branch that is not taken never
 * comes, and one in the body of a loop comes from its first trip. */
OXP_CHECKED oxp_status walk_values(const walk_options *options, const oxp_model *model,
                                   const frame *inputs, const value_list *wanted, tensor_sink sink);

/* Appends the results of `nodes`; of every node at any depth when that is NULL. */
OXP_CHECKED oxp_status walk_list_results(value_list *out, arena *memory, const oxp_model *model,
                                         const node_list *nodes);
/* Whether the node may run its subgraph more than once. */
bool node_repeats_body(const oxp_node *node);

#endif
