/* The checks behind the validator. Only src/model includes this. */
#ifndef OXP_MODEL_RULES_H
#define OXP_MODEL_RULES_H

#include "model/schema.h"

/* Each returns OXP_E_INVALID for the first rule that the node, which has a schema, breaks. */
OXP_CHECKED oxp_status check_arity(const oxp_node *node);
OXP_CHECKED oxp_status check_attr(const oxp_node *node, size_t index);
OXP_CHECKED oxp_status check_required_attrs(const oxp_node *node);
/* By the types that the file itself fixes. */
OXP_CHECKED oxp_status check_known_types(const oxp_node *node);
/* These two are for a node of the standard domain that has passed the checks above. The shapes are
 * those of constants and of the model's inputs, and with `declared` those of value_info too. */
OXP_CHECKED oxp_status check_attr_values(const oxp_node *node);
OXP_CHECKED oxp_status check_shapes(const oxp_node *node, bool declared);

/* Whether what the file declares of the value holds in every run. A value_info may be stale. */
bool value_type_is_binding(const oxp_value *value);

#define invalid(...) error_new(OXP_E_INVALID, __VA_ARGS__)

#endif
