/* From an image to a model's input (docs/reference/inputs.md). Pairs of sizes are height, then
 * width. */
#ifndef OXP_IO_PREPROCESS_H
#define OXP_IO_PREPROCESS_H

#include "base/monitor.h"
#include "io/resample.h"
#include "tensor/tensor.h"

#define LETTERBOX_GREY 114

typedef enum resize_rule {
    RESIZE_TO_FIT, /* the default */
    RESIZE_NONE,
    RESIZE_SHORTER_SIDE,
    RESIZE_EXACT,
} resize_rule;

typedef enum image_layout {
    LAYOUT_FROM_SHAPE,
    LAYOUT_NCHW,
    LAYOUT_NHWC,
} image_layout;

typedef struct channel_values {
    int count; /* 0 when not given; 1 stands for every channel */
    double values[4];
} channel_values;

/* What the user asked for. */
typedef struct image_options {
    resize_rule resize;
    int64_t resize_to[2];
    int64_t crop[2]; /* 0 when not given */
    bool letterbox, imagenet, bgr;
    bool reshaped; /* the elements lie as in the other layout than the shape's */
    int fill;
    resample_filter filter;
    image_layout layout;
    channel_values range; /* what black and white become */
    channel_values mean, std;
} image_options;

/* The options, completed for one input. */
typedef struct image_recipe {
    image_options how;
    dtype type;
    int channels;
    int64_t size[2]; /* -1 where it follows each image */
    bool has_batch_axis, has_channel_axis, flattened;
    int64_t batch; /* -1 when it is free or absent */
} image_recipe;

/* `rank` and each of `dims` are -1 where the model leaves them open. */
OXP_CHECKED oxp_status image_recipe_make(image_recipe *out, const image_options *how, dtype type,
                                         int rank, const int64_t *dims);
/* The steps, in one line for a person. */
void image_recipe_describe(buffer *out, const image_recipe *recipe);
/* Of a mean or a deviation that seems to be meant for another range of pixel values. */
void image_recipe_warn(const image_recipe *recipe, const monitor *watcher);
/* For two recipes from the same options: whether they make the same tensor. */
bool image_recipes_agree(const image_recipe *a, const image_recipe *b);

/* Where an image lies in the tensor that is made of it: tensor = scale * image + offset. */
typedef struct image_placement {
    int64_t image_size[2], tensor_size[2];
    double scale[2], offset[2];
} image_placement;
image_placement image_place(const image *picture, const image_recipe *recipe);

/* A stored tensor. Its batch axis, if it has one, has size 1. */
OXP_CHECKED oxp_status image_to_tensor(oxp_tensor **out, block_cache *cache, const image *picture,
                                       const image_recipe *recipe);

#endif
