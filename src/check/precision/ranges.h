/* What a quantiser's range stands for. A converter drops a Relu or a Clip whose bounds the range
 * after it keeps anyway, so the unrounded model gets it back where the other model has one. */
#ifndef OXP_CHECK_PRECISION_RANGES_H
#define OXP_CHECK_PRECISION_RANGES_H

#include "check/precision/unrounded.h"

/* For a model that is compared with another quantised one: its ranges stay, as part of what it
 * means. */
OXP_CHECKED oxp_status ranges_keep(const unrounded_model *u);
/* With no other model to ask: a range from 0 to 6 is taken for a Relu6. */
OXP_CHECKED oxp_status ranges_guess(const unrounded_model *u);
/* `theirs` is the counterpart of what `node` reads. `other` is their unrounded model, or NULL. */
OXP_CHECKED oxp_status ranges_resolve(const unrounded_model *u, const oxp_node *node,
                                      const oxp_value *theirs, const frame *their_values,
                                      const unrounded_model *other);

#endif
