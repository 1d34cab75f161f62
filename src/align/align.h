/* Pairs the nodes, values, subgraphs and functions of two models by structure and content. Names
 * decide only for the main graph's inputs and outputs and for functions; elsewhere they break ties.
 * A pairing is a guess: whoever needs to know that partners are equal compares them. */
#ifndef OXP_ALIGN_ALIGN_H
#define OXP_ALIGN_ALIGN_H

#include "base/pointer_map.h"
#include "model/model.h"

enum {
    SIDE_A,
    SIDE_B,
    SIDES
};

typedef struct graph_pair {
    const oxp_graph *of[SIDES];
} graph_pair;

/* Each array holds the partner on the other side, or NULL. */
typedef struct alignment {
    const oxp_model *models[SIDES];
    const oxp_node **nodes[SIDES];         /* by id; never for a Constant, whose value is paired */
    const oxp_value **values[SIDES];       /* by id */
    const oxp_function **functions[SIDES]; /* by position in the model's list */
    const oxp_function **callees[SIDES];   /* by node id: what it calls, on its own side */
    /* The main graphs, then subgraphs of paired nodes and definitions of paired functions. */
    VEC(graph_pair) graphs;
    pointer_map subgraphs;
} alignment;

OXP_CHECKED oxp_status align_models(alignment *out, arena *memory, const oxp_model *a,
                                    const oxp_model *b, const monitor *watcher);

/* The partner of a subgraph of either side, or NULL. */
const oxp_graph *aligned_subgraph(const alignment *pairs, const oxp_graph *graph);
/* The partner of a function of this side, or NULL. */
const oxp_function *aligned_function(const alignment *pairs, int side,
                                     const oxp_function *function);

#endif
