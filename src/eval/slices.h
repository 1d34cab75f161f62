/* The error of each channel or slice of an output, at its own scale. The sums run over the data
 * set, since one sample cannot tell a small channel from one that happens to be near zero. */
#ifndef OXP_EVAL_SLICES_H
#define OXP_EVAL_SLICES_H

#include "model/model.h"

typedef VEC(struct axis_sums *) slice_table;

typedef struct slice_error {
    double error; /* difference / scale; 0 when no slice was judged */
    size_t output;
    int axis;
    size_t index;
    double difference, scale; /* root mean squares */
} slice_error;

/* Adds one sample's share of an output; both tensors have the same count. `worst` is by the scales
 * of this sample alone. */
OXP_CHECKED oxp_status slices_add(slice_error *worst, slice_table *table, arena *memory,
                                  arena *scratch, size_t output, const oxp_tensor *candidate,
                                  const oxp_tensor *reference);
/* Settles the scales, and finds the largest error. `outputs` are the reference's. */
OXP_CHECKED oxp_status slices_worst(slice_error *out, const slice_table *table, arena *memory,
                                    const value_list *outputs);
/* After that, any one slice. Its error is 0 if it was not judged. */
slice_error slices_find(const slice_table *table, size_t output, int axis, size_t index);

/* As doubles, for another process. */
void slices_pack(buffer *out, const slice_table *table);
OXP_CHECKED oxp_status slices_merge(slice_table *table, arena *memory, const oxp_tensor *packed,
                                    size_t outputs);

#endif
