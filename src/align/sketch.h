/* A graph as the pairing sees it: only the nodes that compute, each with hashes of itself and of
 * ever more of its surroundings. No hash depends on a name or on the order of the nodes. */
#ifndef OXP_ALIGN_SKETCH_H
#define OXP_ALIGN_SKETCH_H

#include "align/align.h"

enum {
    UP,   /* towards the inputs */
    DOWN, /* towards the outputs */
    DIRECTIONS
};

enum {
    VIEW_ADJACENT,   /* the operators next to it */
    VIEW_NEAR,       /* the forms within three steps */
    VIEW_FAR,        /* every form, all the way */
    VIEW_EXACT,      /* the same with the weights' values */
    VIEW_LAYERS,     /* the next nodes that have weights, whatever lies between */
    VIEW_TWO_LAYERS, /* and those after them */
    VIEWS
};

typedef struct vertex vertex;

typedef struct edge {
    vertex *to;
    uint64_t ports; /* which output meets which input */
} edge;

struct vertex {
    const oxp_node *node; /* NULL for the source and the sink */
    vertex *partner;
    VEC(edge) edges[DIRECTIONS];
    uint64_t kind;    /* the operator */
    uint64_t attrs;   /* those that are not at their default */
    uint64_t sizes;   /* its weights' shapes and its settings */
    uint64_t form;    /* those three */
    uint64_t values;  /* its weights' values, and the operators in its subgraphs or its function */
    bool has_weights; /* more than a scalar */
    bool is_distinct; /* no other node of its graph has weights with these values */
    uint64_t views[DIRECTIONS][VIEWS];
    size_t trial; /* the last in which mend.c moved it */
};

typedef struct sketch {
    vertex *vertices; /* producers first */
    size_t count;
    vertex source; /* gives the graph's inputs, and the values of the graphs around it */
    vertex sink;   /* takes its outputs */
} sketch;

/* The graph's inputs must be paired already. */
OXP_CHECKED oxp_status sketch_graph(sketch *out, arena *memory, const alignment *pairs, int side,
                                    graph_pair graphs);
/* Of the operators that a graph holds. */
uint64_t graph_fingerprint(const alignment *pairs, int side, const oxp_graph *graph);

bool nodes_are_namesakes(const oxp_node *a, const oxp_node *b);

/* Sets the partners if the two are one graph, node for node, and says whether. */
bool sketch_pair_in_order(sketch *a, sketch *b);
OXP_CHECKED oxp_status sketch_views(sketch *s, arena *memory);
/* Sets the partners, for which it needs the views. */
OXP_CHECKED oxp_status sketch_pair(sketch *a, sketch *b, arena *memory, const monitor *watcher);
/* Gives nodes other partners where that keeps more edges whole. */
void sketch_mend(sketch *a);

enum {
    NOT_JOINED,
    JOINED_OTHERWISE, /* through other ports */
    JOINED_ALIKE,
};
/* Whether an edge leads that way from `v` to `to`. Of many edges only the first few are seen. */
int vertices_joined(const vertex *v, int way, const vertex *to, uint64_t ports);

#endif
