/* Running two versions of a model on the same inputs, and telling how far apart they are. */
#ifndef OXP_FIX_COMPARE_H
#define OXP_FIX_COMPARE_H

#include "model/frame.h"

/* The norm of the difference over that of `right`; for integers, the share that differs. Infinite
 * for another shape, or a NaN or an infinity that `right` does not have. */
double relative_error(const oxp_tensor *ours, const oxp_tensor *right);

/* Gives the inputs of `model` the tensors that those of `other` have: by name, or else by position.
 */
OXP_CHECKED oxp_status inputs_copy(frame *out, const oxp_model *model, const oxp_model *other,
                                   const frame *inputs);

/* For an attempt that may come to nothing: passes on only a lack of memory and a wish to stop. */
OXP_CHECKED oxp_status forgive_refusal(oxp_status status);

#endif
