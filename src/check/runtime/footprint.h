/* What the nodes of a model cost in memory. */
#ifndef OXP_CHECK_RUNTIME_FOOTPRINT_H
#define OXP_CHECK_RUNTIME_FOOTPRINT_H

#include "model/window.h"

/* The sizes that a run of the main graph showed, in bytes. */
typedef struct footprint {
    size_t *made; /* of each node's outputs, by its order */
    size_t all_made;
    size_t least;            /* that the check needs at once, however small its windows are */
    const oxp_node *fullest; /* where it needs that */
} footprint;

/* The weights that a node reads, in its bodies too. */
size_t node_weight_bytes(const oxp_node *node);
/* Those of a whole graph, each once. */
size_t graph_weight_bytes(const oxp_graph *graph);
/* Records a node that made `made` bytes while `carried` bytes waited for later nodes. */
void footprint_add(footprint *f, const oxp_node *node, size_t made, size_t carried);

#endif
