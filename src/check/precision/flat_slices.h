/* Slices of a tensor that rounding has made one value, such as scores beside box coordinates. */
#ifndef OXP_CHECK_PRECISION_FLAT_SLICES_H
#define OXP_CHECK_PRECISION_FLAT_SLICES_H

#include "tensor/tensor.h"

typedef struct flat_slice {
    int axis;
    size_t first, count; /* the first such index, and how many there are */
    size_t elements;     /* in all of them */
    double value, low, high;
} flat_slice;

/* The slices that are one value in `ours`, and vary by more than `least` in `theirs`. */
OXP_CHECKED oxp_status find_flat_slices(flat_slice *out, const oxp_tensor *ours,
                                        const oxp_tensor *theirs, double least);

#endif
