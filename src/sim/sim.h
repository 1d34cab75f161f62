/* The simulator: runs nodes as the ONNX specification defines them, in float64. */
#ifndef OXP_SIM_SIM_H
#define OXP_SIM_SIM_H

#include "base/pool.h"
#include "model/window.h"
#include "sim/audit.h"

/* Threads and reusable memory. It serves any model, one call at a time. */
typedef struct simulator simulator;

typedef struct sim_options {
    size_t threads; /* 0: all CPUs */
    uint64_t seed;  /* for random operators that have none */
    const monitor *watcher;
    const char *device; /* where it computes: NULL, "cpu", "cuda" or "cuda:N" */
    bool evict_weights; /* let the system drop mapped weights after each node of a window */
} sim_options;

OXP_CHECKED oxp_status sim_new(simulator **out, const sim_options *options);
void sim_free(simulator *sim);
/* "the float64 simulator", and the GPU that it runs on, if any. */
const char *sim_name(const simulator *sim);
thread_pool *sim_pool(const simulator *sim);
block_cache *sim_cache(const simulator *sim);
struct device *sim_device(const simulator *sim); /* NULL on the CPU */
/* All that it has computed, in multiply-adds or their worth: a clock that no machine or load moves.
 * One core does about 2e10 a second. */
double sim_work(const simulator *sim);

/* How far an operator's floating results may lie from the simulator's. */
typedef enum op_rounding {
    ROUNDING_RESULT, /* in proportion to the result itself */
    ROUNDING_EXACT,  /* not at all: it moves, picks or converts values */
    ROUNDING_SCALED, /* in proportion to a scale that the operator supplies */
    ROUNDING_RANDOM, /* it draws; only shape, type and leeway can be judged */
} op_rounding;

/* Elements for which the specification, or a tie, allows other values too. */
typedef struct leeway {
    size_t output;
    size_t first, count; /* a count of SIZE_MAX also frees the output's shape */
    double low, high;    /* -INFINITY to INFINITY allows NaN too */
    const char *why;     /* static text */
} leeway;

/* Start from {0}. The arrays line up with the node's outputs. */
typedef struct node_result {
    size_t count;
    oxp_tensor **outputs; /* rounded to their types, in either form; NULL where omitted */
    /* The rest is filled in when bounds were asked for. */
    op_rounding rounding;
    /* float64, wide, or NULL for an output whose scale is its own magnitude. A stable algorithm
     * with roundoff u loses about u * scale at that element. */
    oxp_tensor **scales;
    size_t terms; /* the length of the longest sum, or 0 */
    VEC(leeway) leeways;
    arena memory;
} node_result;

void node_result_free(node_result *result);

typedef struct sim_hooks {
    bool bounds;
    /* Asks for the bounds of some nodes only. */
    bool (*bounds_for)(void *context, const oxp_node *node);
    /* Before each node, at any depth. It may give a reference to each of the node's outputs and set
     * `done`; the operator is then not run. */
    oxp_status (*stand_in)(void *context, bool *done, oxp_tensor **outputs, const oxp_node *node,
                           const frame *scope);
    /* After each node of a window, at any depth. It may replace result->outputs. */
    oxp_status (*after_node)(void *context, const oxp_node *node, node_result *result);
    /* Stands in for the simulator on a subgraph or a function's body. `scope` holds the graph's
     * inputs and all that it captures; it gives a reference for each of the graph's outputs. */
    oxp_status (*run_body)(void *context, oxp_tensor **outputs, const oxp_graph *graph,
                           const frame *scope);
    void *context;
    audit *audit;         /* for sim_run_node, with `bounds`; or NULL */
    bool saturates_pairs; /* 8-bit products lose what support/pair_saturation.h describes */
} sim_hooks;

/* Whether the operator is implemented; its subgraphs are not looked at. */
bool sim_supports(const oxp_node *node);
/* Calls `visit` for each implemented operator. */
void sim_each_operator(void (*visit)(void *context, const char *domain, const char *op_type),
                       void *context);

/* One node, on its inputs in `scope`. `hooks` may be NULL. Errors name the node: OXP_E_UNSUPPORTED
 * for what is not implemented, OXP_E_INVALID when the specification rules the call out. */
OXP_CHECKED oxp_status sim_run_node(node_result *out, simulator *sim, const oxp_node *node,
                                    const frame *scope, const sim_hooks *hooks);

/* Runs every node of `w` and hands each of `wanted` to `sink` as soon as it exists. A wanted value
 * that the window does not produce comes from `scope`. Hooks look at every tensor, so with them a
 * GPU computes only the products. Without them tensors stay there, and `scope` may hold such. */
OXP_CHECKED oxp_status sim_run_window(simulator *sim, const window *w, const frame *scope,
                                      oxp_value *const *wanted, size_t wanted_count,
                                      tensor_sink sink, const sim_hooks *hooks);
/* The same without hooks, but `sink` gets each tensor where it lies. */
OXP_CHECKED oxp_status sim_run_in_place(simulator *sim, const window *w, const frame *scope,
                                        oxp_value *const *wanted, size_t wanted_count,
                                        tensor_sink sink);

#endif
