/* The name scopes of a graph's nodes, and which of them a drawing folds into one box. */
#ifndef OXP_REPORT_SCOPES_H
#define OXP_REPORT_SCOPES_H

#include "report/drawing.h"

enum {
    SCOPE_MOST_DEPTH = 24
};

typedef struct scope scope;
struct scope {
    str path;
    str kind; /* the module's class, where the file tells it */
    scope *parent;
    size_t number, depth;
    VEC(scope *) children;
    node_list own;     /* the nodes that lie in no child */
    size_t node_count; /* with the children's */
    bool open;
};

typedef struct scope_tree {
    VEC(scope *) all;     /* the root first, and each before its children */
    pointer_map scope_of; /* by node */
    pointer_map inside;   /* by subgraph or function body */
    str_map by_path;
    arena *memory;
} scope_tree;

/* `nodes` are in graph_walk's order. All scopes start open. */
OXP_CHECKED oxp_status scopes_find(scope_tree *out, arena *memory, const node_list *nodes);
/* Leaves open the scopes above `depth`, where the outermost have depth 1. */
void scopes_fold_at(scope_tree *tree, size_t depth);
/* Folds until the drawing is small enough to read, and leaves the largest block open. */
void scopes_fold_to_fit(scope_tree *tree);
/* The outermost folded scope around `s`, which may be itself; or NULL. */
const scope *scope_folded_into(const scope *s);

#endif
