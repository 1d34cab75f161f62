/* Where the indices of Gather and Scatter operators point. */
#ifndef OXP_SIM_SUPPORT_INDICES_H
#define OXP_SIM_SUPPORT_INDICES_H

#include "sim/op.h"

/* `count` blocks of the data, each of `size` elements, and the shape that they make in a row. */
typedef struct addressed {
    int64_t *blocks; /* each in range; they end with the call */
    size_t count, size;
    int rank;
    int64_t dims[MAX_RANK];
} addressed;

/* Each takes the data from input 0, in either form, and the indices from input 1. */
OXP_CHECKED oxp_status address_elements(addressed *out, op_call *call, int axis);
OXP_CHECKED oxp_status address_tuples(addressed *out, op_call *call, int64_t batch_dims);

#endif
