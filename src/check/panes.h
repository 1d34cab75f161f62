/* Cutting a graph into small overlapping windows, so that every fusion lies within one. */
#ifndef OXP_CHECK_PANES_H
#define OXP_CHECK_PANES_H

#include "check/hunt.h"

typedef struct pane {
    window fresh;     /* the next nodes in the graph's order; may be empty */
    window tried;     /* those of them that work, and the nodes that lead up to them */
    value_list spent; /* the tensors that no later pane needs */
} pane;

typedef VEC(pane) pane_list;

/* A pane's weights and tensors take about `room` bytes, unless two neighbours take more. */
OXP_CHECKED oxp_status panes_plan(pane_list *out, arena *memory, const hunt *h,
                                  const footprint *sizes, size_t room);

#endif
