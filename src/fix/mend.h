/* Checking a model and curing what the check finds, until it is right or nothing helps. */
#ifndef OXP_FIX_MEND_H
#define OXP_FIX_MEND_H

#include "check/check.h"
#include "fix/attempt.h"

/* Start from the fields down to `leaves_precision`. Free it after a failure too. */
typedef struct mending {
    const oxp_model *model; /* as given, and then as it stands */
    const check_options *options;
    simulator *sim;
    oxp_status (*edit)(oxp_editor *e, const remedy *words);
    double max_error;
    bool leaves_precision; /* to a data set */

    check_findings *found; /* of `model` */
    change_log changes;
    VEC(oxp_model *) made;
    arena memory;
} mending;

OXP_CHECKED oxp_status mend(mending *m);
/* Checks `model` in place of the present one. It must outlive `m`. */
OXP_CHECKED oxp_status mending_move_to(mending *m, const oxp_model *model);
/* Whether the last check has left nothing to cure, and no difference open. */
bool mending_is_done(const mending *m);
void mending_free(mending *m);

/* For the stages of mend. */

/* A copy of the editor's model, which `m` keeps, and the check of it, which the caller frees. Both
 * are NULL if the model is invalid or does not run. */
OXP_CHECKED oxp_status mending_try(oxp_model **model, check_findings **found, mending *m,
                                   oxp_editor *e);
/* Takes the findings. */
OXP_CHECKED oxp_status mending_accept(mending *m, const oxp_model *model, check_findings *found,
                                      const change_log *log);
void mending_drop(check_findings *found);

/* culprit_stage.c: cures the culprits of one of these blames. Tells whether any went. */
OXP_CHECKED oxp_status mend_culprits(bool *progress, mending *m, bool of_file);
/* precision_stage.c: returns nodes to float. */
OXP_CHECKED oxp_status mend_precision(bool *progress, mending *m);

#endif
