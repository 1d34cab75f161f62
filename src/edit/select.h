/* Choosing nodes by a selector such as `op=Conv,attr.group=1` (docs/inspect.md). */
#ifndef OXP_EDIT_SELECT_H
#define OXP_EDIT_SELECT_H

#include "model/model.h"

/* Appends the nodes that match, in graph_walk's order: subgraphs and function bodies too. */
OXP_CHECKED oxp_status select_nodes(node_list *out, arena *memory, const oxp_model *model,
                                    const char *selector);
/* The same, but no match is OXP_E_ARGUMENT, with a hint. */
OXP_CHECKED oxp_status select_some_nodes(node_list *out, arena *memory, const oxp_model *model,
                                         const char *selector);
/* For an editor: looks at each function's definition in place of its calls' bodies. */
OXP_CHECKED oxp_status select_editable_nodes(node_list *out, arena *memory, const oxp_model *model,
                                             const char *selector);
/* OXP_E_ARGUMENT for a selector that matched nothing. */
OXP_CHECKED oxp_status select_nothing_error(const oxp_model *model, const char *selector);

#endif
