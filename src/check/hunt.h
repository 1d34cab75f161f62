/* Finding what the runtime's optimiser broke: the fewest nodes, and the fewest passes. */
#ifndef OXP_CHECK_HUNT_H
#define OXP_CHECK_HUNT_H

#include "check/checker.h"
#include "check/footprint.h"

/* Past this share of an element, its limit could hide a fault that a look inside would find. */
#define LOOSE_LIMIT 1e-3

typedef enum hunt_reason {
    HUNT_WRONG,    /* the deployed outputs are wrong */
    HUNT_DOUBTFUL, /* they passed, but under a loose limit */
    HUNT_FAILS,    /* the deployed session failed, with c->failure */
    HUNT_NOTHING,  /* a later trip of a body in which the fault was found */
} hunt_reason;

OXP_CHECKED oxp_status hunt_model(checker *c, hunt_reason reason);
/* For a model that is too large to hold or to deploy whole: optimises small overlapping windows of
 * it instead, and tells how many. Nodes that no window could judge become unchecked. */
OXP_CHECKED oxp_status hunt_in_windows(size_t *windows, checker *c, hunt_reason reason,
                                       const footprint *sizes);

/* One graph, and a value for each of its tensors, so that any window of it can be tried. */
typedef struct hunt {
    checker *c;
    hunt_reason reason;
    const oxp_graph *graph;
    const frame *values;
} hunt;

/* Whether a node is one that a search chooses among. The others come along where needed. */
bool hunt_tries(const hunt *h, const oxp_node *node);

typedef enum trial_baseline {
    BASELINE_NONE,
    BASELINE_TOGETHER, /* from one session, so it can only tell that a closer look is of no use */
    BASELINE_TRUSTED,
} trial_baseline;

/* Some nodes, run on the runtime as a model of their own, and judged. */
typedef struct trial {
    const hunt *hunt;
    engine_request request; /* may be changed between runs, but for its window */
    envelope envelope;
    bool simulated;
    frame unoptimised; /* once it is needed: what the runtime gives node by node */
    trial_baseline baseline;
    frame got;
    oxp_value *wrong; /* the first wrong output of the last run, and its judgement */
    judgement judgement;
    oxp_status failure; /* or how that run failed */
} trial;

/* Adds the nodes that compute their constants and sizes. The caller frees, after a failure too. */
OXP_CHECKED oxp_status trial_open(trial *out, const hunt *h, oxp_node *const *nodes, size_t count);
OXP_CHECKED oxp_status trial_run(bool *is_wrong, trial *t);
void trial_free(trial *t);

/* Fills in the passes and the fix of a finding whose trial is wrong. */
OXP_CHECKED oxp_status trial_find_cure(trial *t, finding *f);

#endif
