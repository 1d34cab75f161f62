/* What the executor's own files share. */
#ifndef OXP_SIM_INTERNAL_H
#define OXP_SIM_INTERNAL_H

#include "os/thread.h"
#include "sim/op.h"

struct simulator {
    thread_pool *pool;
    block_cache *cache;
    struct device *device; /* or NULL */
    const char *name;
    const monitor *watcher;
    bool evict_weights;
    uint64_t seed;
    uint64_t draws; /* calls of random operators so far */
    double work;
    str_map operators; /* by type, to a chain of domains */
    arena memory;
};

struct call_state {
    simulator *sim;
    const op_def *def;
    const frame *scope;
    const sim_hooks *hooks;
    frame *copies; /* as in window_place */
    const oxp_tensor **inputs;
    bool *expendable; /* inputs whose elements nothing will read after this call */
    bool *forwarded;  /* outputs that the operator did not compute */
    node_result *result;
    VEC(oxp_tensor *) kept;
    os_mutex leeway_lock;
    bool leeway_lost; /* memory ran out in op_allow */
    bool body_failed;
};

OXP_CHECKED oxp_status registry_build(simulator *sim);
/* NULL when the operator is not implemented. */
const op_def *registry_find(const simulator *sim, const oxp_node *node);

static inline bool inputs_include(unsigned inputs, size_t slot)
{
    return slot < 32 ? inputs & OP_INPUT(slot) : inputs == OP_ALL_INPUTS;
}

/* What the window around a node knows. Either may be NULL. */
typedef struct window_place {
    const bool *last_read; /* for each input: no later node reads it */
    /* Where tensors may lie on the device: the copies of those that have crossed the bus. */
    frame *copies;
} window_place;

/* As sim_run_node. */
OXP_CHECKED oxp_status call_node(node_result *out, simulator *sim, const oxp_node *node,
                                 const frame *scope, const sim_hooks *hooks, window_place place);

/* placement.c */

/* Sets call->on_device, and replaces the inputs that lie on the wrong side. */
OXP_CHECKED oxp_status place_inputs(op_call *call);
/* A value's tensor on the other side of the bus. It is borrowed, and crosses only once. */
OXP_CHECKED oxp_status copy_across(const oxp_tensor **out, simulator *sim, frame *copies,
                                   const oxp_value *value, const oxp_tensor *tensor);

#endif
