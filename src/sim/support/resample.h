/* Changes the size of a tensor axis by axis, as Resize and Upsample do. */
#ifndef OXP_SIM_SUPPORT_RESAMPLE_H
#define OXP_SIM_SUPPORT_RESAMPLE_H

#include "sim/op.h"

typedef enum resample_filter {
    FILTER_NEAREST,
    FILTER_LINEAR,
    FILTER_CUBIC
} resample_filter;

/* How a position in the result maps to one in the input. */
typedef enum resample_mapping {
    MAPPING_HALF_PIXEL,
    MAPPING_HALF_PIXEL_SYMMETRIC,
    MAPPING_PYTORCH_HALF_PIXEL,
    MAPPING_ALIGN_CORNERS,
    MAPPING_ASYMMETRIC,
    MAPPING_TF_HALF_PIXEL_FOR_NN,
    MAPPING_TF_CROP_AND_RESIZE,
} resample_mapping;

typedef enum nearest_rule {
    NEAREST_PREFER_FLOOR,
    NEAREST_PREFER_CEIL,
    NEAREST_FLOOR,
    NEAREST_CEIL,
    NEAREST_UNSPECIFIED, /* before opset 11: floor when enlarging, ceil when shrinking */
} nearest_rule;

typedef struct resample_axis {
    int64_t from, to;              /* lengths */
    double numerator, denominator; /* of the scale: a ratio of sizes stays exact this way */
    double start, end;             /* the region, for MAPPING_TF_CROP_AND_RESIZE */
} resample_axis;

typedef struct resampling {
    resample_filter filter;
    resample_mapping mapping;
    nearest_rule nearest;
    bool float_scales; /* the scales were given as float32, and not derived from sizes */
    bool antialias;
    bool exclude_outside;
    double cubic_a;
    double extrapolation;
    resample_axis axes[MAX_RANK];
} resampling;

/* Makes output 0, with its scale and leeway. */
OXP_CHECKED oxp_status resample(op_call *call, const oxp_tensor *x, const resampling *how);

/* Keys' cubic convolution kernel. */
double cubic_weight(double distance, double a);

#endif
