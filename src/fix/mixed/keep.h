/* Choosing the fewest nodes that must stay in float32. */
#ifndef OXP_FIX_MIXED_KEEP_H
#define OXP_FIX_MIXED_KEEP_H

#include "fix/mixed/retype.h"
#include "fix/mixed/trial.h"

typedef enum keep_reason {
    KEEP_NOT,
    KEEP_OVERFLOW,
    KEEP_UNDERFLOW,
    KEEP_POSITIONS, /* it computes sizes, indices or angles from whole numbers */
    KEEP_ERROR,
    KEEP_OPERATOR, /* which has no narrow form */
    KEEP_UNREACHED,
} keep_reason;

typedef struct kept_node {
    keep_reason why;
    const oxp_value *tensor; /* that does not fit, or NULL */
} kept_node;

typedef struct keep_job {
    const trial_set *trials;
    survey *seen;           /* of their model */
    const bool *may_narrow; /* by node id */
    double headroom, max_error;
    /* The model with `kept` in float32, settled. The caller frees it, after a failure too. */
    oxp_status (*build)(oxp_editor **out, void *context, const kept_node *kept);
    void *context;
    const monitor *watcher;
} keep_job;

/* Fills in `kept`, which is by node id, from the survey alone. */
OXP_CHECKED oxp_status keep_for_range(kept_node *kept, const keep_job *job);
/* Adds to it until the error is within the limit, or nothing is left to add. */
OXP_CHECKED oxp_status keep_for_error(double *error, kept_node *kept, const keep_job *job);

#endif
