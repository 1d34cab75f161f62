/* The ways to cure one culprit. Each is tried on a copy of the model, and a check then decides. */
#ifndef OXP_FIX_ATTEMPT_H
#define OXP_FIX_ATTEMPT_H

#include "check/findings.h"
#include "fix/changes.h"
#include "fix/surgery.h"
#include "sim/sim.h"

typedef struct attempt {
    surgery *surgery;
    const finding *culprit; /* of the model that was copied */
    size_t way;             /* counts from 0; an attempt moves it past those that do not apply */
    simulator *sim;
    /* Applies words of `onnxprobe edit`. */
    oxp_status (*edit)(oxp_editor *e, const remedy *words);
    change_log *log;
    bool made; /* false once no way is left */
} attempt;

/* file_cures.c: the check's edit, the reference's weights, or at last its region. */
OXP_CHECKED oxp_status attempt_file_cure(attempt *a);
/* runtime_cures.c: another spelling of a node, or a barrier against a fusion. */
OXP_CHECKED oxp_status attempt_runtime_cure(attempt *a);

/* The same for the nodes that one of the rewrites is for. With `edited`, the copy's nodes have
 * other attributes by now, and give the result that the culprit should have given. */
OXP_CHECKED oxp_status attempt_rewrite(attempt *a, size_t rewrite_number, bool edited);

#endif
