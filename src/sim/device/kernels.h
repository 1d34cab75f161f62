/* The GPU's kernels and their arguments. Each makes `count` results, one to a thread, and threads
 * share nothing. All pointers are addresses on the GPU. This must also be CUDA C++. */
#ifndef OXP_SIM_DEVICE_KERNELS_H
#define OXP_SIM_DEVICE_KERNELS_H

#include "sim/device/formulas.h"

#define GPU_KERNELS(X) \
    X(widen) X(narrow) X(set) X(map) X(reduce) X(gather) X(pad) X(unfold) X(fold) X(slide)

enum {
    GPU_RANK = 32,
    GPU_OPERANDS = 3,
    GPU_LITERALS = 8,
};

/* What results are rounded to. Elements are doubles all the same, except in `stored`. */
typedef enum gpu_type {
    GPU_FLOAT64,
    GPU_FLOAT32,
    GPU_FLOAT16,
    GPU_BFLOAT16,
    GPU_BOOL,
} gpu_type;

typedef struct widen_arguments {
    int64_t count;
    double *wide;
    void *stored;
    gpu_type type;
} widen_arguments, narrow_arguments;

/* A few numbers travel with the launch, which unlike a copy does not wait for the GPU. */
typedef struct set_arguments {
    int64_t count;
    double *y;
    double values[GPU_LITERALS];
} set_arguments;

/* An array, or where that is NULL one number. */
typedef struct gpu_operand {
    const double *array;
    double number;
} gpu_operand;

typedef struct map_arguments {
    int64_t count;
    double *y;
    int64_t row, row_stride; /* unless `row` is 0, results lie in rows so long and so far apart */
    formula f;
    gpu_type type;
    int64_t rank, dims[GPU_RANK];
    gpu_operand operands[GPU_OPERANDS];
    int64_t strides[GPU_OPERANDS][GPU_RANK];
} map_arguments;

/* From [outer, length, inner] to [outer, parts, inner]. Part p joins the terms p, p + parts, ... so
 * that neighbouring threads read neighbouring elements. */
typedef struct reduce_arguments {
    int64_t count;
    double *y;
    const double *x;
    const double *centres; /* [outer, inner]: the second number of `term`; NULL for 0 */
    int64_t length, inner, parts;
    formula term; /* Identity, Abs, squared_distance or shifted_exp */
    formula join; /* Add, Max or Min */
} reduce_arguments;

/* From [outer, length, inner] to [outer, picked, inner]. The indices are in range. */
typedef struct gather_arguments {
    int64_t count;
    double *y;
    const double *x, *indices;
    int64_t length, picked, inner;
} gather_arguments;

typedef struct pad_arguments {
    int64_t count;
    double *y;
    const double *x;
    double constant;
    pad_mode mode;
    int64_t rank;
    struct {
        int64_t input, output, kept, before;
    } axes[GPU_RANK];
} pad_arguments;

/* These two are as in kernels/sliding.h. */
typedef struct gpu_axis {
    int64_t input, output, kernel, stride, dilation, pad_begin, pad_end;
} gpu_axis;

typedef struct gpu_window {
    int64_t rank, inputs, outputs, taps;
    gpu_axis axes[GPU_RANK];
} gpu_window;

/* Some columns of the patches of images that lie `image_stride` apart, as [images, rows, columns].
 */
typedef struct unfold_arguments {
    int64_t count;
    double *y;
    const double *x;
    int64_t image_stride, rows, first_column, columns, absolute;
    gpu_window window;
} unfold_arguments;

/* The reverse: each plane gets its bias and the sum of its patches, [planes, taps, outputs]. */
typedef struct fold_arguments {
    int64_t count;
    double *y;
    const double *patches, *bias;
    gpu_window window;
} fold_arguments;

typedef enum gpu_slide {
    SLIDE_MAXIMUM,
    SLIDE_MEAN,
    SLIDE_MEAN_WITH_PADDING,
    SLIDE_DEPTHWISE,
} gpu_slide;

/* A number for each window of each plane. */
typedef struct slide_arguments {
    int64_t count;
    double *y;
    const double *x;
    gpu_slide kind;
    gpu_type type;
    const double *weights, *bias; /* for each of `channels` planes of the result, or NULL */
    int64_t channels, multiplier; /* so many planes of the result come from one of `x` */
    gpu_window window;
} slide_arguments;

#define GPU_KERNEL_NUMBER(name) GPU_KERNEL_##name,
typedef enum gpu_kernel {
    GPU_KERNELS(GPU_KERNEL_NUMBER) GPU_KERNEL_COUNT
} gpu_kernel;

#endif
