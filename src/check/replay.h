/* Replaying each node alone, on the inputs that it had on the runtime. */
#ifndef OXP_CHECK_REPLAY_H
#define OXP_CHECK_REPLAY_H

#include "check/checker.h"
#include "check/footprint.h"

/* Runs the main graph on the runtime with every tensor exposed, window by window, and judges each
 * node, inside bodies too. Simulates c->whole beside it. `outputs` gets the runtime's outputs. */
OXP_CHECKED oxp_status replay_model(frame *outputs, footprint *sizes, checker *c);

/* One node whose inputs and outputs are in `seen`. Sets `cut` when it has replaced the outputs, so
 * that the nodes after it must run again. */
OXP_CHECKED oxp_status replay_node(bool *cut, checker *c, const oxp_node *node, frame *seen);
/* A node that the runtime failed on, with `failure`, which this takes. Puts the simulator's
 * outputs in `seen`. */
OXP_CHECKED oxp_status replay_failed_node(checker *c, const oxp_node *node, frame *seen,
                                          oxp_status failure);
/* What sim_hooks.run_body needs; the context is the checker. */
OXP_CHECKED oxp_status replay_body(void *context, oxp_tensor **outputs, const oxp_graph *graph,
                                   const frame *scope);
/* Frees the sessions that replay_body keeps from trip to trip. */
void replay_forget_bodies(checker *c);

#endif
