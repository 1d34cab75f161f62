/* The part of a graph that a page draws, as JSON (docs/internals/pictures.md). */
#ifndef OXP_REPORT_EXCERPT_H
#define OXP_REPORT_EXCERPT_H

#include "report/drawing.h"
#include "report/json.h"
#include "report/report.h"

enum {
    EXCERPT_NODES_A_PLACE = 24 /* of one culprit */
};

/* Start from {0}. A failure sticks, and passes to the document. */
typedef struct excerpt {
    const oxp_model *whole; /* taken whole unless it is large; or NULL */
    node_list centres;
    pointer_map types; /* by value, in place of the declared one */
    bool failed;
    arena memory;
} excerpt;

/* Only the first few hundred count. */
void excerpt_centre_on(excerpt *part, const oxp_node *node);
void excerpt_give_type(excerpt *part, const oxp_value *value, const value_type *type);
/* Frees the excerpt. Sets nothing for an empty one. */
void put_excerpt(json_at at, const char *key, excerpt *part);

/* Gives a diff's report "graphs": the nodes around its changes, in both models. */
OXP_CHECKED oxp_status report_add_change_graphs(oxp_report *report, const oxp_model *a,
                                                const oxp_model *b);

#endif
