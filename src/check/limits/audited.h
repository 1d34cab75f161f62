/* Judging a large float32 product from an audit (sim/kernels/audit.h), at a third of the cost. */
#ifndef OXP_CHECK_LIMITS_AUDITED_H
#define OXP_CHECK_LIMITS_AUDITED_H

#include "check/limits/element.h"
#include "sim/kernels/audit.h"

/* It must not move once it is started. */
typedef struct audited {
    audit audit;
    size_t places[SENSITIVITY_PLACES];
} audited;

/* What sim_hooks.audit takes, or NULL if `candidate` cannot be judged this way. */
audit *audited_start(audited *out, const oxp_node *node, const oxp_tensor *candidate,
                     const arithmetic *model);
/* After an audit that gave `exact`, which this frees. If *passes, so would `judge`, with no excuse;
 * `out` then has its sensitivity, and the worst ratio among the exact elements. */
OXP_CHECKED oxp_status audited_judge(bool *passes, judgement *out, audited *a,
                                     const expectation *expected);

#endif
