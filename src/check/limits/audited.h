/* Judging a large float32 tensor from an audit (sim/audit.h). */
#ifndef OXP_CHECK_LIMITS_AUDITED_H
#define OXP_CHECK_LIMITS_AUDITED_H

#include "check/limits/element.h"

/* It must not move once it is started. */
typedef struct audited {
    audit audit;
    size_t places[SENSITIVITY_PLACES];
} audited;

/* What sim_hooks.audit takes, or NULL if `candidate` cannot be judged this way. */
audit *audited_start(audited *out, const oxp_tensor *candidate, const arithmetic *model);
/* After an audit that gave `exact`. If *passes, so would `judge`, with no excuse;
 * `out` then has its sensitivity, and the worst ratio among the exact elements. */
OXP_CHECKED oxp_status audited_judge(bool *passes, judgement *out, const audited *a,
                                     const expectation *expected);
void audited_free(audited *a);

#endif
