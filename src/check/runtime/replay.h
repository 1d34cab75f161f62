/* Replaying each node alone, on the inputs that it had on the runtime. */
#ifndef OXP_CHECK_RUNTIME_REPLAY_H
#define OXP_CHECK_RUNTIME_REPLAY_H

#include "check/runtime/footprint.h"
#include "check/runtime/state.h"

/* Runs the main graph on the runtime with every tensor exposed, window by window, and judges each
 * node, inside bodies too. Simulates c->sample.whole beside it. `outputs` gets the runtime's
 * outputs. */
OXP_CHECKED oxp_status replay_model(frame *outputs, footprint *sizes, checker *c);

typedef struct replay_result {
    bool cut;      /* the node's outputs were replaced, so the nodes after it must run again */
    size_t faults; /* in the node, or in its bodies */
} replay_result;

/* One node whose inputs and outputs are in `seen`. Both of these add to `out`. */
OXP_CHECKED oxp_status replay_node(replay_result *out, checker *c, const oxp_node *node,
                                   frame *seen);
/* A node that the runtime failed on, with `failure`, which this takes. Puts the simulator's
 * outputs in `seen`. */
OXP_CHECKED oxp_status replay_failed_node(replay_result *out, checker *c, const oxp_node *node,
                                          frame *seen, oxp_status failure);
typedef struct body_replay {
    checker *c;
    size_t faults;
} body_replay;

/* What sim_hooks.run_body needs; the context is a body_replay. */
OXP_CHECKED oxp_status replay_body(void *context, oxp_tensor **outputs, const oxp_graph *graph,
                                   const frame *scope);

#endif
