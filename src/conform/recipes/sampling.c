/* Operators that read an image between its pixels, and those of detectors. */
#include "conform/recipe.h"

#include <string.h>

static void resize(draft *d)
{
    const char *mode = vary(d, "mode linear cubic");
    /* How an interpolated integer is rounded is left open. */
    add_data(d, choose_type(d, mode[0] ? FLOATS : FLOATS " uint8"),
             choose_shape(d, "shape 1,2,6,10 2,17,6,10"), VALUES_ANY);
    const char *coordinates =
        vary(d, draft_printf(d,
                             "coordinate_transformation_mode asymmetric align_corners "
                             "pytorch_half_pixel tf_crop_and_resize%s",
                             d->opset < 19 ? "" : " half_pixel_symmetric"));
    bool crops = strcmp(coordinates, "tf_crop_and_resize") == 0;
    const char *axes = vary(d, "axes 2,3 3,2"), *sizes = choose(d, "sizes - 9,13 4,7 1,5");
    /* The sizes that these scales give are not whole. Whether the coordinates then go by the scale
     * or by the rounded size is unclear for align_corners and tf_crop_and_resize. */
    bool whole = crops || strcmp(coordinates, "align_corners") == 0;
    const char *scales = sizes[0] ? ""
                                  : choose(d, whole ? "scales 2,2 0.5,0.5 1.5,2.5"
                                                    : "scales 2,2 0.5,0.5 1.5,2.5 0.75,0.625 "
                                                      "1.75,0.375");
    if (crops) {
        set_list(d, "roi", DT_FLOAT32,
                 axes[0] ? "0.25,0.125,0.75,1.25" : "0,0,0.25,0.125,1,1,0.75,1.25");
        vary(d, "extrapolation_value 7");
    }
    const oxp_tensor *x = d->inputs[0].tensor;
    const char *front =
        axes[0] || !x ? "" : draft_printf(d, "%s,", list_text(d, SHAPE(x->dims[0], x->dims[1])));
    if (sizes[0])
        set(d, "sizes", draft_printf(d, "%s%s", front, sizes));
    else
        set_list(d, "scales", DT_FLOAT32, draft_printf(d, "%s%s", axes[0] ? "" : "1,1,", scales));
    if (sizes[0] && axes[0] && !whole)
        vary(d, "keep_aspect_ratio_policy not_larger not_smaller");
    /* Before opset 13, an input that is not used must be an empty tensor. */
    for (size_t slot = 1; d->opset < 13 && slot <= 2; slot++) {
        if (!d->inputs[slot].tensor)
            draft_keep(d, tensor_new(&d->inputs[slot].tensor, NULL, DT_FLOAT32, FORM_WIDE, 1,
                                     SHAPE(0).dims));
        d->inputs[slot].is_constant = true;
    }
    /* With scales, the text multiplies the size by the roi's share, and no implementation does. */
    d->ruled_out = crops && !sizes[0];
    if (!mode[0])
        vary(d, "nearest_mode floor ceil round_prefer_ceil");
    if (strcmp(mode, "cubic") == 0) {
        vary(d, "cubic_coeff_a -0.5");
        vary(d, "exclude_outside 1");
    }
    if (mode[0] && !crops && (sizes[0] ? sizes[0] != '9' : strchr(scales, '0') != NULL))
        vary(d, "antialias 1");
}

static void grid_sample(draft *d)
{
    dtype type = choose_type(d, FLOATS);
    bool volume = d->opset >= 20 && choose_int(d, "spatial_axes 2 3") == 3;
    int64_t batch = choose_int(d, "batch 1 2");
    add_data(d, type, volume ? SHAPE(batch, 2, 3, 4, 5) : SHAPE(batch, 2, 4, 5), VALUES_ANY);
    double reach = choose_is(d, "grid inside outside", "inside") ? 1 : 2;
    add_between(d, type, volume ? SHAPE(batch, 2, 2, 3, 3) : SHAPE(batch, 3, 4, 2), -reach, reach);
    vary(d, volume          ? "mode nearest"
            : d->opset < 20 ? "mode nearest bicubic"
                            : "mode nearest cubic");
}

static void affine_grid(draft *d)
{
    bool volume = choose_int(d, "spatial_axes 2 3") == 3;
    add_data(d, DT_FLOAT32, volume ? SHAPE(2, 3, 4) : SHAPE(2, 2, 3), VALUES_ANY);
    set(d, "size", volume ? "2,1,2,3,4" : "2,1,3,4");
}

static void roi_align(draft *d)
{
    add_data(d, DT_FLOAT32, SHAPE(2, 2, 7, 8), VALUES_ANY);
    bool outside = choose_is(d, "rois inside outside", "outside");
    oxp_tensor *rois = add_between(d, DT_FLOAT32, SHAPE(3, 4), outside ? -2 : 1, outside ? 5 : 3);
    for (size_t i = 0; rois && i < rois->count; i += 4) {
        rois->f[i + 2] = floor(rois->f[i]) + 3.25;
        rois->f[i + 3] = floor(rois->f[i + 1]) + 3.75;
    }
    set(d, "batch_indices", "0,1,0");
    make_last_constant(d, false);
    set(d, "output_height", "2");
    set(d, "output_width", "3");
}

static void suppress_boxes(draft *d)
{
    enum {
        BOXES = 8
    };
    int64_t batch = choose_int(d, "batch 1 2");
    bool centred = vary(d, "center_point_box 1")[0];
    bool flipped = !centred && choose_whether(d, "flipped_corners");
    oxp_tensor *boxes = add_between(d, DT_FLOAT32, SHAPE(batch, BOXES, 4), 0, 2);
    for (size_t i = 0; boxes && i < boxes->count; i++)
        boxes->f[i] = round(8 * boxes->f[i]) / 8 + ((i % 4 >= 2) != flipped ? 3 : 0);
    oxp_tensor *scores =
        add_between(d, DT_FLOAT32, SHAPE(batch, choose_int(d, "classes 1 2"), BOXES), 0, 1);
    for (size_t i = 0; scores && i < scores->count; i++)
        scores->f[i] = (double)(1 + i * 13 % 32) / 32; /* no two the same */
    set(d, "max_output_boxes_per_class", choose(d, "max_output_boxes_per_class 8 2"));
    set_list(d, "iou_threshold", DT_FLOAT32, "0.45");
    set_list(d, "score_threshold", DT_FLOAT32, choose(d, "score_threshold - 0.4"));
}

const recipe sampling_recipes[] = {
    {"Resize", resize},
    {"GridSample", grid_sample, {"align_corners 1", "padding_mode border reflection"}},
    {"AffineGrid", affine_grid, {"align_corners 1"}},
    {"RoiAlign",
     roi_align,
     {"mode max", "sampling_ratio 2", "spatial_scale 0.5",
      "coordinate_transformation_mode output_half_pixel"}},
    {"NonMaxSuppression", suppress_boxes},
    {0},
};
