/* The simulator at work on one model, with help for the nodes that it cannot repeat. */
#ifndef OXP_CHECK_LIMITS_REFEREE_H
#define OXP_CHECK_LIMITS_REFEREE_H

#include "base/pointer_map.h"
#include "check/limits/roles.h"
#include "engine/engine.h"
#include "sim/sim.h"

typedef struct referee {
    simulator *sim;
    engine *runtime; /* or NULL */
    value_roles roles;
    pointer_map foreign; /* nodes that the runtime runs in the simulator's place */
    frame draws;         /* the outputs of random nodes, as the candidate drew them */
    arena memory;
} referee;

OXP_CHECKED oxp_status referee_init(referee *out, const oxp_model *model, simulator *sim,
                                    engine *runtime);
void referee_free(referee *r);

OXP_CHECKED oxp_status referee_hand_over(referee *r, const oxp_node *node);
/* What sim_hooks.stand_in needs. */
OXP_CHECKED oxp_status referee_stand_in(bool *done, oxp_tensor **outputs, const referee *r,
                                        const oxp_node *node, const frame *scope);

OXP_CHECKED oxp_status referee_run(node_result *out, const referee *r, const oxp_node *node,
                                   const frame *scope);
/* Puts in `values` all that `w` makes from what that frame holds. */
OXP_CHECKED oxp_status referee_simulate_all(frame *values, const referee *r, const window *w);

/* Runs `w` unoptimised on the runtime, and puts all that it makes but constants in `out`. */
OXP_CHECKED oxp_status run_exposed(frame *out, engine *runtime, const window *w,
                                   const frame *scope);
OXP_CHECKED oxp_status exposed_values(value_list *out, arena *memory, const window *w);
window window_of_node(const oxp_node *node);

enum {
    MOST_OPERANDS = 32
};

/* A copy of the node as a standard operator of that opset, with the same attributes. */
oxp_node node_as(const oxp_node *node, str op_type, int opset);
/* The first output of such a copy, on these inputs. A NULL one is omitted. */
OXP_CHECKED oxp_status run_on_tensors(oxp_tensor **out, simulator *sim, const oxp_node *node,
                                      const oxp_tensor *const *inputs, size_t count);

/* The runtime refused, failed, crashed or hung. */
bool runtime_failed(const oxp_error *status);
/* Whether a timeout shows a hang, in work that took `seconds` when it was done another way. */
bool timeout_is_hang(const referee *r, double seconds);
/* The simulator cannot, or by the specification must not, run a node. */
bool simulator_declined(const oxp_error *status);
/* An error's message without the file and the node that node_error_context put before it. */
const char *bare_message(const oxp_error *error, const oxp_node *node);

#endif
