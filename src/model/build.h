/* Putting a graph together: what the loader and the editor share. */
#ifndef OXP_MODEL_BUILD_H
#define OXP_MODEL_BUILD_H

#include "model/model.h"

/* Hands a reference to the model, which drops it when it is freed, or at once on failure. */
OXP_CHECKED oxp_status model_keep_tensor(oxp_model *model, oxp_tensor *tensor);
/* Sets `dtype` and `dims` aside in the model as the value's type. */
OXP_CHECKED oxp_status value_declare(oxp_value *value, dtype type, int rank, const int64_t *dims);

OXP_CHECKED oxp_status graph_new(oxp_graph **out, oxp_model *model, oxp_node *parent);
/* The name is borrowed. A name that the graph has already goes on meaning the first value. */
OXP_CHECKED oxp_status graph_add_value(oxp_value **out, oxp_graph *graph, str name);
/* At the end of the graph. */
OXP_CHECKED oxp_status graph_add_node(oxp_node **out, oxp_graph *graph);
/* Lists the value as an input, an output and so on. For an initializer, set the tensor first. */
OXP_CHECKED oxp_status graph_add_entry(oxp_graph *graph, entry_kind kind, oxp_value *value,
                                       str source);
/* Both accept NULL, for one that is omitted. */
OXP_CHECKED oxp_status node_add_input(oxp_node *node, oxp_value *value);
OXP_CHECKED oxp_status node_add_output(oxp_node *node, oxp_value *value);
/* Works out what follows from the node's type and attributes: opset, schema, a Constant's value. */
OXP_CHECKED oxp_status node_bind(oxp_node *node);

/* Works out what follows from the wiring: captures, order and labels. Nodes on a cycle are left
 * with a producer that does not come before them. */
OXP_CHECKED oxp_status model_link(oxp_model *model);

/* After linking: a value that the node reads although it is not made before it, or NULL. */
const oxp_value *node_cyclic_input(const oxp_node *node);
bool graph_is_acyclic(const oxp_graph *graph);

#endif
