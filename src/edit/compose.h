/* Adding nodes to a graph as one writes a formula. The first failure sticks, and later calls give
 * NULL, so only `status` is checked, at the end. */
#ifndef OXP_EDIT_COMPOSE_H
#define OXP_EDIT_COMPOSE_H

#include "edit/editor.h"

typedef struct composer {
    oxp_editor *e;
    oxp_graph *graph;
    str stem;        /* of the new names */
    node_list *made; /* kept in the editor's memory; may be NULL */
    oxp_node *last;
    oxp_status status;
} composer;

/* Each gives the new node's one result. `b` is NULL for an operator with one input. */
oxp_value *compose(composer *c, const char *op_type, oxp_value *a, oxp_value *b);
oxp_value *compose_all(composer *c, const char *op_type, oxp_value *const *inputs, size_t count);
oxp_value *compose_cast(composer *c, oxp_value *x, dtype type);

/* One more result of the node that was added last. */
oxp_value *compose_another_result(composer *c);

/* An attribute of the node that was added last. `rank` is 0 for one number, and 1 for a list. */
void compose_set_ints(composer *c, const char *name, int rank, const int64_t *values,
                      int64_t count);
void compose_set_text(composer *c, const char *name, const char *text);

/* Those attributes of `from` that its operator has too, and that hold numbers or text. */
void compose_copy_attrs(composer *c, const oxp_node *from);

oxp_value *compose_number(composer *c, dtype type, double number);
oxp_value *compose_ints(composer *c, const int64_t *values, size_t count);
oxp_value *compose_constant(composer *c, const oxp_tensor *tensor);
/* A constant whose elements are for the caller to set, through *tensor, which is wide. */
oxp_value *compose_blank(oxp_tensor **tensor, composer *c, dtype type, int rank,
                         const int64_t *dims);

#endif
