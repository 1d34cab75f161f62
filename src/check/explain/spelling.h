/* A change to a node, in words and as steps of `onnxprobe edit`. */
#ifndef OXP_CHECK_EXPLAIN_SPELLING_H
#define OXP_CHECK_EXPLAIN_SPELLING_H

#include "check/explain/variants.h"

/* "ceil_mode=1" */
void variant_describe(buffer *out, const variant *v);
/* Appends the steps that make this change to `node`, and to no other. Clears `possible` if there
 * are none: for a new operator, a large weight, or a node of a function that others call too. */
OXP_CHECKED oxp_status variant_spell(bool *possible, remedy *out, arena *memory, const variant *v,
                                     const oxp_node *node);

#endif
