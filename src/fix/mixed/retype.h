/* Making some nodes of a model compute in another floating type, with Casts where types meet. The
 * inputs and outputs of every graph keep their types. */
#ifndef OXP_FIX_MIXED_RETYPE_H
#define OXP_FIX_MIXED_RETYPE_H

#include "edit/editor.h"
#include "fix/mixed/survey.h"

typedef struct retyping {
    const survey *seen; /* of the model that the editor copied */
    dtype from, to;
    const bool *chosen; /* by node id; retype_role says RETYPE_POSSIBLE of each */
    frame *converted;   /* keeps the weights in `to` from call to call */
} retyping;

typedef enum retype_role {
    RETYPE_NO_MATTER,  /* it does not compute in `from`, or it takes whatever type it is given */
    RETYPE_POSSIBLE,   /* it computes in `from`, and could in `to` */
    RETYPE_IMPOSSIBLE, /* its operator has no such form at this opset */
} retype_role;

retype_role retype_role_of(const retyping *how, const oxp_node *node);
/* Whether the input, which is of type `from`, changes its type along with the node. */
bool retype_input_follows(const retyping *how, const oxp_node *node, size_t slot);
/* Whether the value is a constant, a fill or a Cast's result, and can be made in any type. */
bool retype_is_source(const oxp_value *value);

/* Leaves the editor settled. No chosen node may lie in a function. */
OXP_CHECKED oxp_status retype_nodes(oxp_editor *e, const retyping *how);

#endif
