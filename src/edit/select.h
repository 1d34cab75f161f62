/* Choosing nodes by a selector such as `op=Conv,attr.group=1` (docs/reference/editing.md). */
#ifndef OXP_EDIT_SELECT_H
#define OXP_EDIT_SELECT_H

#include "model/model.h"

typedef struct select_options {
    bool definitions; /* for an editor: each function's definition in place of its calls' bodies */
    /* What a run showed of a value, or NULL. Its declaration counts too. May be NULL. */
    const value_type *(*seen)(const void *context, const oxp_value *value);
    const void *context;
} select_options;

/* Appends the nodes that match, in graph_walk's order: subgraphs and function bodies too. */
OXP_CHECKED oxp_status select_nodes(node_list *out, arena *memory, const oxp_model *model,
                                    const char *selector, select_options options);
/* Whether it has a `shape` or a `dtype` term, for which the model should be run. */
bool selector_asks_types(const char *selector);
#define SELECT_WITHOUT_RUN "the model did not run, so the selector sees only declared types"
/* OXP_E_ARGUMENT for a selector that matched nothing. */
OXP_CHECKED oxp_status select_nothing_error(const oxp_model *model, const char *selector);

#endif
