/* Cutting a graph into small overlapping windows, so that every fusion lies within one. */
#ifndef OXP_CHECK_RUNTIME_WINDOWS_H
#define OXP_CHECK_RUNTIME_WINDOWS_H

#include "check/runtime/minimise.h"

typedef struct search_window {
    window fresh;     /* the next nodes in the graph's order; may be empty */
    window tried;     /* those of them that work, and the nodes that lead up to them */
    value_list spent; /* the tensors that no later window needs */
} search_window;

typedef VEC(search_window) search_window_list;

/* A window's weights and tensors take about `room` bytes, unless two neighbours take more. */
OXP_CHECKED oxp_status windows_plan(search_window_list *out, arena *memory, const fault_search *h,
                                    const footprint *sizes, size_t room);

#endif
