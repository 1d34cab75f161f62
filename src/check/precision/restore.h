/* Giving an unrounded model the other model's weights, wherever its own are roundings of them. */
#ifndef OXP_CHECK_PRECISION_RESTORE_H
#define OXP_CHECK_PRECISION_RESTORE_H

#include "check/precision/unrounded.h"

/* `theirs` is the other model's own unrounded copy if it has one, and `other` is then that copy's
 * referee. With `exact_only`, weights that are roundings themselves are passed over. */
OXP_CHECKED oxp_status weights_restore(unrounded_model *u, const referee *other,
                                       const unrounded_model *theirs, bool exact_only,
                                       const monitor *watcher);
/* Gives float32 to the weights that have found no original. */
OXP_CHECKED oxp_status weights_widen(unrounded_model *u);
/* A small weight may be a rounding of several. Takes `candidate` for it, if it is one of them.
 * `its_rounding` is NULL for an exact candidate. */
OXP_CHECKED oxp_status weight_adopt(bool *adopted, rounded_weight *weight,
                                    const oxp_tensor *candidate, rounded_weight *its_rounding);
/* Whether most of the weights differ from their originals all over, as after training. */
bool weights_were_tuned(const unrounded_model *u);

#endif
