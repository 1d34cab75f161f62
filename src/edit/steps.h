/* The edit steps (docs/reference/editing.md). Each copies the names and shares the tensors that it
 * is given. Errors name neither the file nor the step. */
#ifndef OXP_EDIT_STEPS_H
#define OXP_EDIT_STEPS_H

#include "edit/editor.h"
#include "model/window.h"

/* The operator is TYPE or DOMAIN::TYPE. The attributes stay. */
OXP_CHECKED oxp_status edit_set_op(oxp_editor *e, oxp_node *node, str operator_name);
/* The operator table, else the attribute that is there, else the value itself decides the type. */
OXP_CHECKED oxp_status edit_set_attr_text(oxp_editor *e, oxp_node *node, str name,
                                          const char *text);
OXP_CHECKED oxp_status edit_set_attr_tensor(oxp_editor *e, oxp_node *node, str name,
                                            const oxp_tensor *value);
/* Whether the attribute is one that holds a tensor. */
bool edit_attr_takes_tensor(const oxp_node *node, str name);
/* Sets *known if the node has the attribute, or its operator could. */
OXP_CHECKED oxp_status edit_unset_attr(bool *known, oxp_editor *e, oxp_node *node, str name);
/* An empty name omits the input. */
OXP_CHECKED oxp_status edit_set_input(oxp_editor *e, oxp_node *node, size_t slot, str name);
/* What read its first output reads its first input that is not a constant. */
OXP_CHECKED oxp_status edit_remove(oxp_editor *e, oxp_node *node);
OXP_CHECKED oxp_status edit_insert_after(oxp_node **out, oxp_editor *e, oxp_node *node,
                                         str operator_name);
/* Appends the new nodes to `out`, which is kept in the editor's memory. */
OXP_CHECKED oxp_status edit_replace_with(node_list *out, oxp_editor *e, const node_list *nodes,
                                         const oxp_model *part);

/* Copies nodes of another model, which must outlive the editor, into the main graph. `copies` is by
 * the ids of that model's values: the caller fills in what the nodes read, and gets what they make.
 */
OXP_CHECKED oxp_status edit_graft(oxp_value **copies, oxp_editor *e, const window *nodes);

/* Puts each call's body in its place, and drops the functions. A node's label becomes its name. */
OXP_CHECKED oxp_status edit_inline_functions(oxp_editor *e);

/* Puts a branch of an If in its place, and appends its nodes to `out`, which may be NULL. A
 * condition that is an input of the model becomes a weight. The names in `kept`, or NULL, survive.
 */
OXP_CHECKED oxp_status edit_take_branch(node_list *out, oxp_editor *e, oxp_node *node, bool then,
                                        const str_map *kept);
/* How many values of this name lie in branches, and only in branches; *out is one of them. `then`,
 * or NULL, picks a side of the main graph's Ifs. */
size_t edit_find_in_branches(oxp_value **out, const oxp_editor *e, str name, const bool *then);
/* Takes the branches that lead to such a value, which then lies in the main graph. */
OXP_CHECKED oxp_status edit_bring_out(oxp_editor *e, oxp_value *value, const str_map *kept,
                                      const monitor *watcher);

/* AdaptiveAveragePool and a vendor's Upsample. Lowering uses what was measured of the inputs. */
bool edit_can_lower(const oxp_node *node);
OXP_CHECKED oxp_status edit_lower(node_list *out, oxp_editor *e, oxp_node *node);

/* These find their tensor in the main graph, or else in every subgraph that has one of the name. */
OXP_CHECKED oxp_status edit_rename(oxp_editor *e, str old_name, str new_name);
OXP_CHECKED oxp_status edit_rewire(oxp_editor *e, str old_name, str new_name);
OXP_CHECKED oxp_status edit_set_weight(oxp_editor *e, str name, const oxp_tensor *tensor,
                                       const monitor *watcher);
/* The same for this value, with the tensor as it is. */
OXP_CHECKED oxp_status edit_set_constant(oxp_editor *e, oxp_value *value, const oxp_tensor *tensor);
/* `shape` is such as "1,3,H,W". */
OXP_CHECKED oxp_status edit_set_shape(oxp_editor *e, str name, str shape);

OXP_CHECKED oxp_status edit_add_output(oxp_editor *e, str name);
OXP_CHECKED oxp_status edit_drop_output(oxp_editor *e, str name);
/* Removes the nodes and weights that no output needs. */
OXP_CHECKED oxp_status edit_prune(oxp_editor *e);

/* The model as it was loaded, with the inputs and outputs that it has now: their names, the inputs'
 * shapes, and which tensors are outputs. The editor is settled. */
OXP_CHECKED oxp_status edit_reference(oxp_model **out, const oxp_editor *e);

/* A part of the main graph, between tensors. */
typedef struct graph_cut {
    value_list from, to;
} graph_cut;

/* Fills in the side that was not given, or refuses a cut that misses an input. The lists are kept
 * in the editor's memory. */
OXP_CHECKED oxp_status edit_plan_cut(graph_cut *cut, oxp_editor *e, const monitor *watcher);
/* Leaves only that part. Its ends get the types that were measured, else those declared. */
OXP_CHECKED oxp_status edit_cut(oxp_editor *e, const graph_cut *cut, const monitor *watcher);

#endif
