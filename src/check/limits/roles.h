/* What each value of a model is for, as far as judging it goes. */
#ifndef OXP_CHECK_LIMITS_ROLES_H
#define OXP_CHECK_LIMITS_ROLES_H

#include "model/traits.h"
#include "model/window.h"

enum {
    ROLE_DATA = 1,      /* it depends on the values of the inputs, not only on their shapes */
    ROLE_SIZING = 2,    /* it is no data and decides a size or an index: rounding must not vary */
    ROLE_QUANTISED = 4, /* small integers that stand for real numbers */
    ROLE_SIZED = 16,    /* it is no data, and is computed from the shapes of data */
    ROLE_NIBBLES = 8,   /* the same, packed two to a byte */
};

typedef struct value_roles {
    const oxp_model *model;
    unsigned char *flags; /* by value id */
    bool quantised;       /* whether any value is */
} value_roles;

OXP_CHECKED oxp_status roles_find(value_roles *out, arena *memory, const oxp_model *model);
bool roles_have(const value_roles *roles, const oxp_value *value, unsigned role);
/* Whether any output of the node is data. */
bool roles_computes(const value_roles *roles, const oxp_node *node);
/* The nodes of `w` that a finding should name: those that compute data, else all but Constants. */
OXP_CHECKED oxp_status roles_working_nodes(window *out, arena *memory, const value_roles *roles,
                                           const window *w);

#endif
