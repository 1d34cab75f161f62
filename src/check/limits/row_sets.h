/* A detector's outputs as one set of rows, each with its box, score and label. */
#ifndef OXP_CHECK_LIMITS_ROW_SETS_H
#define OXP_CHECK_LIMITS_ROW_SETS_H

#include "check/limits/referee.h"

typedef struct row_layout {
    value_list outputs; /* none, unless TopK or NonMaxSuppression chooses rows that hold boxes */
    size_t *widths;     /* numbers in a row, for each output */
    double *units;      /* the root mean square of each; labels count in ones */
    size_t width;
} row_layout;

typedef struct row_set {
    double *cells; /* in the layout's units; NULL if the tensors do not fit it */
    size_t count, width;
} row_set;

/* `tensors` has the outputs of the graph. */
OXP_CHECKED oxp_status row_layout_find(row_layout *out, arena *memory, const oxp_graph *graph,
                                       const frame *tensors);
bool row_layout_has(const row_layout *layout, const oxp_value *output);
OXP_CHECKED oxp_status row_set_read(row_set *out, arena *memory, const row_layout *layout,
                                    const frame *tensors);

/* The distance from a row of `from` to the nearest one of `in`. `place` may be NULL. */
double row_set_distance(size_t *place, const row_set *from, size_t row, const row_set *in);
/* The median of that distance over the rows of both. */
OXP_CHECKED oxp_status row_sets_gap(double *out, arena *memory, const row_set *a, const row_set *b);

/* Puts the rows of `tensors` in the order of `like`, if each has a nearest one of its own there. */
OXP_CHECKED oxp_status rows_reorder(bool *moved, frame *tensors, arena *memory,
                                    const row_layout *layout, const frame *like);

#endif
