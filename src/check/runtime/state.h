/* What the parts of the runtime's link share. */
#ifndef OXP_CHECK_RUNTIME_STATE_H
#define OXP_CHECK_RUNTIME_STATE_H

#include "check/runtime/runtime.h"

typedef struct runtime_state {
    pointer_map stale; /* by value: how its declared shape is wrong */
    value_list stale_values;
    pointer_map deviates; /* nodes that the runtime, with or without reason, runs otherwise */

    /* Sessions serve many trips of a body and, where they are small, many samples. */
    bool keeps_sessions;
    engine_plan *deployed;
    pointer_map session_of; /* by a window's first node */
    VEC(struct kept_session *) sessions;

    /* These belong to the present sample. */

    bool incomplete_run;        /* the runtime could not run every node */
    const oxp_error *failure;   /* of the deployed session, while its cause is sought */
    pointer_map suspect_bodies; /* nodes whose result is not what their bodies' trips give */
    str_map symbols;            /* of declared shapes: where each was first seen */
    bool inputs_bound;          /* their symbols are among those */
    arena memory;
} runtime_state;

/* As run_exposed, from and into `seen`, on a session that is kept for the next time. */
OXP_CHECKED oxp_status runtime_run_kept(frame *seen, checker *c, const window *w);
/* Drops what belongs to the present sample. */
void runtime_end_sample(checker *c);

#endif
