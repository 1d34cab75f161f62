/* Twins: two nodes with the same operator, attributes and weights, whose inputs are counterparts.
 * They compute the same for every input, so ours takes the other's results and is never run. */
#ifndef OXP_CHECK_PAIRING_TWINS_H
#define OXP_CHECK_PAIRING_TWINS_H

#include "check/pairing/sweep.h"

/* Pairs the node's results if it has a twin in the other model. */
OXP_CHECKED oxp_status twins_pair(bool *paired, sweep *s, const oxp_node *node);
/* The other model's value that ours is known to equal, or NULL. */
const oxp_value *twins_counterpart(const sweep *s, const oxp_value *value);
/* The value itself or, if its producer does nothing to any input, what that node reads. */
const oxp_value *value_behind_no_ops(const oxp_value *value, const frame *values);
/* The same, but only past what is left of a file's rounding in its unrounded copy. */
oxp_value *value_behind_rounding(const sweep *s, oxp_value *value);
/* Whether it is a Relu, or a Clip with constant bounds. */
bool node_clips(double *low, double *high, const oxp_node *node, const frame *values);
/* Whether they are the same operator with the same attributes, subgraphs aside. */
bool nodes_spell_alike(const oxp_node *a, const oxp_node *b);

#endif
