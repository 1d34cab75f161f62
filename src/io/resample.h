/* Resizing with the results of Image.resize in Pillow 13, or of OpenCV's resize. */
#ifndef OXP_IO_RESAMPLE_H
#define OXP_IO_RESAMPLE_H

#include "io/image.h"

#define FILTER_NAMES "bilinear bicubic lanczos box nearest opencv-linear opencv-area"

typedef enum resample_filter {
    FILTER_BILINEAR,
    FILTER_BICUBIC,
    FILTER_LANCZOS,
    FILTER_BOX,
    FILTER_NEAREST,
    FILTER_OPENCV_LINEAR,
    FILTER_OPENCV_AREA,
    FILTER_COUNT
} resample_filter;

/* An axis is resized to `size`, of which only `count` pixels from `first` are computed. */
typedef struct resample_span {
    int64_t size, first, count;
} resample_span;

OXP_CHECKED oxp_status image_resample(image *out, const image *from, resample_filter filter,
                                      resample_span rows, resample_span columns);
/* For image_resample. */
OXP_CHECKED oxp_status resample_as_opencv(image *out, const image *from, bool area,
                                          const resample_span spans[2]);

#endif
