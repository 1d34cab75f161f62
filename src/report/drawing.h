/* What every drawing of a graph shares: which nodes show, and what is written on them. */
#ifndef OXP_REPORT_DRAWING_H
#define OXP_REPORT_DRAWING_H

#include "base/pointer_map.h"
#include "model/model.h"

/* The tensor behind a weight, a Constant, or an Identity of either; else NULL. These are written
 * on the nodes that read them, and get no edge. */
const oxp_tensor *drawing_constant(const oxp_value *value);
bool drawing_hides(const oxp_node *node);
/* Its inputs, then what its subgraphs read from outside. NULL for one that is omitted. */
size_t drawing_read_count(const oxp_node *node);
const oxp_value *drawing_read(const oxp_node *node, size_t at);

/* Adds printable lines, each ended by "\n": the weights, and the attributes that say something. */
void drawing_caption(buffer *out, const oxp_node *node);
/* `1×3×h×?`, with the element type unless it is float32. Nothing for what is unknown. */
void drawing_type(buffer *out, const value_type *type);

typedef struct node_set {
    node_list nodes;
    pointer_map has;
} node_set;

OXP_CHECKED oxp_status node_set_add(node_set *set, arena *memory, const oxp_node *node);
/* Adds `centres`, and the nodes up to `radius` steps before or after them. At most `fan` of a
 * tensor's readers, and of a node's inputs, are followed. */
OXP_CHECKED oxp_status node_set_add_around(node_set *set, arena *memory, const node_list *centres,
                                           size_t radius, size_t fan);

#endif
