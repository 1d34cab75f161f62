/* Recognising 8-bit products whose sums saturate at 16 bits, by emulating that. */
#ifndef OXP_CHECK_EXPLAIN_SATURATION_H
#define OXP_CHECK_EXPLAIN_SATURATION_H

#include "check/checker.h"

/* Whether the node multiplies by int8 weights, as it is or once it is fused with its quantisers. */
bool node_may_saturate(const oxp_node *node);

/* Whether saturation in `region` gives `got`, which failed the judgement `j` against `right`. */
OXP_CHECKED oxp_status saturation_explains(bool *out, const envelope *region, oxp_value *value,
                                           const oxp_tensor *got, const oxp_tensor *right,
                                           const judgement *j);
/* Says so in `f`, which then names only the products. */
OXP_CHECKED oxp_status saturation_describe(checker *c, finding *f);
/* Both of these, for a result that is wrong in a recording. */
OXP_CHECKED oxp_status saturation_recognise(checker *c, finding *f, const envelope *region,
                                            oxp_value *value, const oxp_tensor *got);
bool finding_is_saturation(const finding *f);

#endif
