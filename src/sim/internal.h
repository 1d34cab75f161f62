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

/* sim_run_node. `last_read` is NULL, or tells for each input that no later node reads it. */
OXP_CHECKED oxp_status call_node(node_result *out, simulator *sim, const oxp_node *node,
                                 const frame *scope, const sim_hooks *hooks, const bool *last_read);

#endif
