/* Reads a plane of any rank at a point between its elements. */
#ifndef OXP_SIM_SUPPORT_SAMPLING_H
#define OXP_SIM_SUPPORT_SAMPLING_H

#include "sim/support/resample.h"

/* What lies outside the plane. */
typedef enum sample_padding {
    PADDING_ZEROS,
    PADDING_BORDER,
    PADDING_REFLECTION,
    PADDING_ONE_PIXEL, /* the border for one pixel's width, then zeros */
} sample_padding;

typedef struct sampler {
    resample_filter filter;
    sample_padding padding;
    bool align_corners; /* a reflection is about the centre of the last pixel, not its edge */
    bool bounds;
    int rank;
    const int64_t *dims; /* none is 0 */
} sampler;

/* No two have one index, and no weight is zero. */
typedef struct axis_taps {
    int count;
    int64_t indices[4];
    double weights[4];
} axis_taps;

/* One point, ready for any number of planes. */
typedef struct sample_point {
    axis_taps taps[MAX_RANK];
    /* With bounds: the taps when a coordinate errs either way, and its error over that shift. */
    axis_taps below[MAX_RANK], above[MAX_RANK];
    double gains[MAX_RANK];
} sample_point;

/* `error` is what computing the coordinate loses, in units of roundoff. NaN reads as zero. */
void sample_locate(sample_point *point, const sampler *s, int axis, double coordinate,
                   double error);

double sample_value(const sample_point *point, const sampler *s, const double *plane);
/* For interpolation, with bounds: the terms' sizes plus coordinate error times slope. */
double sample_scale(const sample_point *point, const sampler *s, const double *plane);
/* For the nearest element, with bounds: the least and greatest that a tie lets it pick. */
void sample_extremes(double *low, double *high, const sample_point *point, const sampler *s,
                     const double *plane);

#endif
