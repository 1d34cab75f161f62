/* Small changes to a node that converters are known to get wrong. */
#ifndef OXP_CHECK_EXPLAIN_VARIANTS_H
#define OXP_CHECK_EXPLAIN_VARIANTS_H

#include "check/findings.h"

typedef enum variant_kind {
    VARIANT_ATTRIBUTE,
    VARIANT_SWAP,     /* the last two operands change places */
    VARIANT_RESIZE,   /* an old Resize or Upsample becomes a new one, with the attribute */
    VARIANT_ADAPTIVE, /* a pool becomes an adaptive one of the same output size */
} variant_kind;

typedef struct variant {
    const oxp_node *node;
    variant_kind kind;
    oxp_attr attr;
    int priority; /* 0 is tried first */
} variant;

typedef VEC(variant) variant_list;

/* Appends the variants of `node`, whose tensors are in `values`. `model` is a node of the same
 * operator whose attributes are worth trying, or NULL. */
OXP_CHECKED oxp_status variants_of(variant_list *out, arena *memory, const oxp_node *node,
                                   const frame *values, const oxp_node *model);
/* Whether the same change makes sense for `other`, since it has the same setting now. */
bool variant_fits(const variant *v, const oxp_node *other);
/* A changed copy of `node`, which can stand in its place in a window. */
OXP_CHECKED oxp_status variant_apply(oxp_node **out, arena *memory, const variant *v,
                                     const oxp_node *node);
/* Appends the edit steps that make this change to `node`. An operator that is replaced has none. */
OXP_CHECKED oxp_status variant_spell(remedy *out, arena *memory, const variant *v,
                                     const oxp_node *node);
/* "ceil_mode=1" */
void variant_describe(buffer *out, const variant *v);

#endif
