/* Small changes to a node that converters are known to get wrong. */
#ifndef OXP_CHECK_EXPLAIN_VARIANTS_H
#define OXP_CHECK_EXPLAIN_VARIANTS_H

#include "check/findings.h"
#include "check/limits/roles.h"

typedef enum variant_kind {
    VARIANT_ATTRIBUTE,
    VARIANT_SWAP,     /* the last two operands change places */
    VARIANT_RESIZE,   /* an old Resize or Upsample becomes a new one, with the attribute */
    VARIANT_ADAPTIVE, /* a pool becomes an adaptive one of the same output size */
    VARIANT_CONSTANT, /* an input becomes the reference's constant */
} variant_kind;

typedef struct variant {
    const oxp_node *node;
    variant_kind kind;
    oxp_attr attr;
    int priority;    /* 0 is tried first */
    bool borrowed;   /* from the reference */
    bool with_next;  /* it is tried only together with the next variant of its list */
    size_t slot;     /* of the constant */
    oxp_value *held; /* the constant in that input's type, under that input's name */
    const oxp_value *theirs;
} variant;

typedef VEC(variant) variant_list;

typedef struct variant_source {
    const frame *values; /* the node's tensors */
    const value_roles *roles;
    const oxp_node *model; /* of the same operator in the reference, or NULL */
    frame *kept;           /* takes the tensors that the variants hold */
} variant_source;

OXP_CHECKED oxp_status variants_of(variant_list *out, arena *memory, const oxp_node *node,
                                   const variant_source *source);
/* Whether the same change makes sense for `other`, since it has the same setting now. */
bool variant_fits(const variant *v, const oxp_node *other);
/* Whether they change different things of one node. */
bool variants_combine(const variant *a, const variant *b);
/* A changed copy of `node`, which can stand in its place in a window. */
OXP_CHECKED oxp_status variant_apply(oxp_node **out, arena *memory, const variant *v,
                                     const oxp_node *node);

#endif
