/* Finding what the runtime's optimiser broke: the fewest nodes, and the fewest passes. */
#ifndef OXP_CHECK_RUNTIME_MINIMISE_H
#define OXP_CHECK_RUNTIME_MINIMISE_H

#include "check/runtime/footprint.h"
#include "check/runtime/state.h"

/* Past this share of an element, its limit could hide a fault that a look inside would find. It is
 * about what one float16 rounding costs, and ten times what deep float32 networks measure. */
#define LOOSE_LIMIT 1e-3

/* The most nodes that are run one by one on a runtime that always optimises. */
#define MOST_RUN_APART 8
#define MOST_COSTLY_RUN_APART 3

typedef enum search_reason {
    SEARCH_WRONG,    /* the deployed outputs are wrong */
    SEARCH_DOUBTFUL, /* they passed, but under a loose limit */
    SEARCH_FAILS,    /* the deployed session failed, with c->runtime->failure */
    SEARCH_NOTHING,  /* a later trip of a body in which the fault was found */
} search_reason;

typedef struct search_result {
    size_t faults;
    bool vouched;   /* the deployed run was right region by region */
    size_t windows; /* that it went through, if it did not take the graph whole */
} search_result;

OXP_CHECKED oxp_status minimise_model(search_result *out, checker *c, search_reason reason);
/* The same for any graph; it adds to `out`. `outputs`, unless NULL, gets the simulator's. */
OXP_CHECKED oxp_status minimise_graph(search_result *out, checker *c, search_reason reason,
                                      const oxp_graph *graph, const frame *scope,
                                      oxp_tensor **outputs);
/* For a model that is too large to hold or to deploy whole: optimises small overlapping windows of
 * it instead. Nodes that no window could judge become unchecked. */
OXP_CHECKED oxp_status minimise_in_windows(search_result *out, checker *c, search_reason reason,
                                           const footprint *sizes);

/* One graph, and a value for each of its tensors, so that any window of it can be tried. */
typedef struct fault_search {
    checker *c;
    search_reason reason;
    const oxp_graph *graph;
    const frame *values;
    search_result *result;
    bool without_quantisers; /* `values` may lack what those before a node read */
} fault_search;

/* Whether a node is one that a search chooses among. The others come along where needed. */
bool search_tries(const fault_search *h, const oxp_node *node);

typedef enum run_baseline {
    BASELINE_NONE,
    BASELINE_TOGETHER, /* from one session, so it can only tell that a closer look is of no use */
    BASELINE_TRUSTED,
    BASELINE_REFUSED, /* the unoptimised nodes are known to be wrong */
} run_baseline;

/* Some nodes, run on the runtime as a model of their own, and judged. */
typedef struct subgraph_run {
    const fault_search *search;
    engine_request request; /* may be changed between runs, but for its window */
    envelope envelope;
    bool simulated;
    bool is_final;     /* its nodes are about to be accused */
    frame unoptimised; /* once it is needed: what the runtime gives node by node */
    run_baseline baseline;
    frame got;
    oxp_value *wrong; /* the first wrong output of the last run, and its judgement */
    judgement judgement;
    oxp_status failure; /* or how that run failed */
} subgraph_run;

/* Adds the nodes that compute their constants and sizes, and their quantisers. The caller frees,
 * after a failure too. */
OXP_CHECKED oxp_status subgraph_run_open(subgraph_run *out, const fault_search *h,
                                         oxp_node *const *nodes, size_t count);
OXP_CHECKED oxp_status subgraph_run_judge(bool *is_wrong, subgraph_run *t);
void subgraph_run_free(subgraph_run *t);

/* Fills in the passes and the fix of a finding whose run is wrong. */
OXP_CHECKED oxp_status subgraph_run_find_workaround(subgraph_run *t, finding *f);
/* Tells whether saturation is why the run is wrong. If so, `f` says that, with the cure if any. */
OXP_CHECKED oxp_status subgraph_run_saturates(bool *out, subgraph_run *t, finding *f);
/* For a node that saturates unoptimised, on its inputs in `scope`. Tells whether it is right as it
 * is deployed, and otherwise gives `f` the cure, if any. */
OXP_CHECKED oxp_status workaround_for_saturation(bool *needless, checker *c, const oxp_node *node,
                                                 const frame *scope, finding *f);
/* Withdraws a cure for saturation that does not mend the whole model's outputs too. */
OXP_CHECKED oxp_status workaround_confirm(checker *c);

#endif
