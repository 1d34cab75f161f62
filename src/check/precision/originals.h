/* The reference's weights, to be found again from their quantised copies. */
#ifndef OXP_CHECK_PRECISION_ORIGINALS_H
#define OXP_CHECK_PRECISION_ORIGINALS_H

#include "check/limits/referee.h"
#include "check/pairing/catalog.h"

/* Adds each weight of the model, and what folding a BatchNormalization into a Conv makes of it. */
OXP_CHECKED oxp_status originals_collect(tensor_catalog *out, const referee *model,
                                         const frame *values);
/* The nearest weight that lies within `steps` of `rounded` everywhere, in its type and shape; or
 * NULL. */
OXP_CHECKED oxp_status originals_find(oxp_tensor **out, const tensor_catalog *originals,
                                      const oxp_tensor *rounded, const oxp_tensor *steps);

/* Whether two models are one quantisation, edited or spelled otherwise: most of their integer
 * weights and scales are the same. */
OXP_CHECKED oxp_status originals_share_grids(bool *out, const referee *ours, const referee *theirs);

#endif
