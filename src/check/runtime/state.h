/* What the parts of the runtime's link share. */
#ifndef OXP_CHECK_RUNTIME_STATE_H
#define OXP_CHECK_RUNTIME_STATE_H

#include "check/runtime/runtime.h"

/* For searching, in one check. Finding one fusion among 1,000 nodes takes about 20. */
#define MOST_COSTLY_RUNS 64

/* What replay_node does with a node that is wrong. */
typedef enum node_trial {
    TRIAL_CONFIRMS, /* runs it alone, and accuses it if it is wrong again */
    TRIAL_SUSPECTS, /* sets `suspected` */
    TRIAL_ACCUSES,  /* it has run alone already */
} node_trial;

typedef VEC(window) region_list;

typedef struct failed_node {
    const oxp_node *node;
    const char *refusal; /* NULL for a crash or a hang */
} failed_node;

typedef struct runtime_state {
    pointer_map stale; /* by value: how its declared shape is wrong */
    value_list stale_values;
    pointer_map deviates; /* nodes that the runtime, with or without reason, runs otherwise */

    /* Sessions serve many trips of a body and, where they are small, many samples. */
    bool keeps_sessions;
    engine_plan *deployed;
    pointer_map session_of; /* by a window's first node */
    VEC(struct kept_session *) sessions;

    /* For a runtime that always optimises; see opaque.h. */
    VEC(failed_node) failed; /* the first node of each operator that it failed on */
    size_t search_runs;
    node_trial trial;
    bool hides_inner;          /* it fails when asked for inner tensors */
    bool suspected, misshapen; /* of the node that was replayed last */

    /* These belong to the present sample. */

    size_t fails_before; /* some node before this position fails */
    size_t hidden_nodes;
    region_list suspect_regions; /* wrong in that run, with no culprit yet */
    node_list out_of_sight;      /* nodes that only the outputs can vouch for */

    bool outlasted;             /* a valid loop took longer than --timeout */
    bool unproved;              /* the exposed run's outputs were not shown right step by step */
    bool incomplete_run;        /* the runtime could not run every node */
    const oxp_error *failure;   /* of the deployed session, while its cause is sought */
    pointer_map suspect_bodies; /* nodes whose result is not what their bodies' trips give */
    str_map symbols;            /* of declared shapes: where each was first seen */
    bool inputs_bound;          /* their symbols are among those */
    arena memory;
} runtime_state;

/* Whether sessions are made while the simulator works. Those that are kept take little time. */
bool runtime_works_ahead(const checker *c);
/* As run_exposed, from and into `seen`, on a session that is kept for the next time. */
OXP_CHECKED oxp_status runtime_run_kept(frame *seen, checker *c, const window *w);
/* Drops what belongs to the present sample. */
void runtime_end_sample(checker *c);

#endif
