/* What the parts of unrounded_build share: unrounded.c copies, and the others turn quantised
 * operators into the plain ones that they compute. */
#ifndef OXP_CHECK_PRECISION_BUILDER_H
#define OXP_CHECK_PRECISION_BUILDER_H

#include "check/precision/unrounded.h"

typedef struct builder {
    unrounded_model *u;
    const referee *file;
    const frame *fed;
    oxp_graph *graph;       /* of the copy, that nodes go into */
    const oxp_node *origin; /* the file's node that they stand for */
    frame constants;        /* of the file, that had to be computed */
    pointer_map graph_of;   /* the copy of each graph */
    size_t renamed;
    dtype narrow; /* the 16-bit type that the file has, or DT_UNKNOWN */
} builder;

/* A value's tensor if it is the same for every input; else NULL. */
OXP_CHECKED oxp_status builder_constant(const oxp_tensor **out, builder *b, const oxp_value *value);
/* The copy of a value as the file's readers take it: integers are made anew from their reals. */
OXP_CHECKED oxp_status builder_read(oxp_value **out, builder *b, const oxp_value *value);
/* A new weight of the copy. Takes `reals`. */
OXP_CHECKED oxp_status builder_weight(oxp_value **out, builder *b, const oxp_value *from,
                                      oxp_tensor *reals, const weight_coding *coding);
OXP_CHECKED oxp_status builder_number(oxp_value **out, builder *b, double number);
/* A node without results. It has those attributes of the origin that its operator has too. */
OXP_CHECKED oxp_status builder_node(oxp_node **out, builder *b, const char *operator_name,
                                    oxp_value *const *inputs, size_t count);
/* Adds a result that stands for `value`, or with NULL one on the way to the origin's first. */
OXP_CHECKED oxp_status builder_result(oxp_value **out, builder *b, oxp_node *node,
                                      const oxp_value *value);
/* The origin as it is. With `first`, that takes the place of its first input. */
OXP_CHECKED oxp_status builder_copy(oxp_node **out, builder *b, oxp_value *first);

/* plain_forms.c. Sets *done if the origin needs no copy. */
OXP_CHECKED oxp_status builder_plain_form(bool *done, builder *b);
/* packed_forms.c: the same for weights in layouts of their own. Tells too whether it has such. */
OXP_CHECKED oxp_status builder_packed_form(bool *done, bool *quantised, builder *b);

#endif
