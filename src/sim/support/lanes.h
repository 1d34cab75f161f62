/* A tensor seen as lanes: the runs of elements along one axis. */
#ifndef OXP_SIM_SUPPORT_LANES_H
#define OXP_SIM_SUPPORT_LANES_H

#include "sim/op.h"

/* Element i of lane k is at lane_start(l, k) + i * l.stride. Lanes are numbered as the elements
 * of the tensor without that axis. */
typedef struct lanes {
    size_t count;
    size_t length;
    size_t stride;
} lanes;

lanes lanes_along(const oxp_tensor *t, int axis);
/* The axis and all after it count as one; `axis` may equal the rank. */
lanes lanes_from(const oxp_tensor *t, int axis);

static inline size_t lane_start(lanes l, size_t lane)
{
    return lane / l.stride * l.stride * l.length + lane % l.stride;
}

/* The grain for pool_for over items that each cost about `length` elements. */
size_t lane_grain(size_t length);

/* Turns a contiguous row into one of the same length. `y` may be `x`; `scale` may be NULL. */
typedef void (*row_function)(const void *context, double *y, double *scale, const double *x,
                             size_t length);

/* Makes output 0, and its scale, by applying `row` to each lane of the floating `x`: threaded,
 * rounded, and in place if it can be, so the operator needs OP_IN_PLACE. */
OXP_CHECKED oxp_status map_lanes(op_call *call, const oxp_tensor *x, lanes l, row_function row,
                                 const void *context);

#endif
