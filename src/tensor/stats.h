/* Statistics of one tensor, and of the difference between two. */
#ifndef OXP_TENSOR_STATS_H
#define OXP_TENSOR_STATS_H

#include "tensor/tensor.h"

/* Over the finite elements; NaN where there are none, or for what is not a tensor of numbers. */
typedef struct tensor_stats {
    double min, max, mean, std;
    size_t nan, inf;
} tensor_stats;

tensor_stats tensor_statistics(const oxp_tensor *t);

/* Equal infinities, and two NaNs, count as equal; any other pair that is not finite makes
 * `max_abs` infinite. So do different element counts. */
typedef struct tensor_distance {
    double max_abs;
    double max_rel;      /* over the elements whose reference is not zero */
    double relative_rms; /* the norm of the difference over the norm of the reference */
    double cosine;       /* 1 when both are all zero */
    size_t differing;
} tensor_distance;

tensor_distance tensor_distance_between(const oxp_tensor *candidate, const oxp_tensor *reference);

#endif
