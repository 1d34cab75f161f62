/* What an input's type and shape, and the user's options, say about how to prepare its images. */
#include "io/preprocess.h"
#include <inttypes.h>
#include <math.h>

#define IMAGENET_SIDE 224
#define IMAGENET_CROP_FRACTION 0.875

static bool is_channel_count(int64_t size)
{
    return size == 1 || size == 3 || size == 4;
}

/* `dims` are the three axes of one image. */
static void read_axes(image_recipe *r, const int64_t *dims)
{
    if (r->how.layout == LAYOUT_FROM_SHAPE) {
        bool last = !is_channel_count(dims[0]) &&
                    (is_channel_count(dims[2]) || (dims[2] < 0 && dims[0] > 0 && dims[1] > 0));
        r->how.layout = last ? LAYOUT_NHWC : LAYOUT_NCHW;
    }
    bool last = r->how.layout == LAYOUT_NHWC;
    int64_t channels = dims[last ? 2 : 0];
    r->has_channel_axis = true;
    r->channels = channels < 0 ? 3 : (int)MIN(channels, 5);
    r->size[0] = dims[last ? 0 : 1];
    r->size[1] = dims[last ? 1 : 2];
}

/* Returns false when no image has this shape. */
static bool read_shape(image_recipe *r, int rank, const int64_t *dims)
{
    if (rank < 2 || rank > 4)
        return false;
    bool leads_like_batch = dims[0] == 1 || dims[0] < 0;
    int64_t side = dims[1] > 1 ? llround(sqrt((double)MIN(dims[1], MAX_IMAGE_PIXELS))) : 0;
    r->channels = 1;
    if (rank == 2 && leads_like_batch && dims[1] > 0) {
        r->has_batch_axis = r->flattened = true;
        r->size[0] = r->size[1] = side * side == dims[1] ? side : 0;
    } else if (rank == 2 || (rank == 3 && leads_like_batch && !is_channel_count(dims[2]))) {
        r->has_batch_axis = rank == 3;
        r->size[0] = dims[rank - 2];
        r->size[1] = dims[rank - 1];
    } else {
        r->has_batch_axis = rank == 4;
        read_axes(r, dims + rank - 3);
    }
    r->batch = r->has_batch_axis && dims[0] > 0 ? dims[0] : -1;
    return is_channel_count(r->channels) && r->size[0] != 0 && r->size[1] != 0 &&
           r->size[0] <= MAX_IMAGE_PIXELS && r->size[1] <= MAX_IMAGE_PIXELS;
}

static void apply_imagenet(image_recipe *r)
{
    image_options *how = &r->how;
    channel_values mean = {3, {0.485, 0.456, 0.406}};
    channel_values std = {3, {0.229, 0.224, 0.225}};
    if (how->bgr) {
        mean = (channel_values){3, {mean.values[2], mean.values[1], mean.values[0]}};
        std = (channel_values){3, {std.values[2], std.values[1], std.values[0]}};
    }
    /* An integer input takes plain pixels, and the model normalises them itself. */
    if (dtype_is_float(r->type)) {
        how->mean = how->mean.count ? how->mean : mean;
        how->std = how->std.count ? how->std : std;
    }
    if (how->letterbox || how->resize == RESIZE_EXACT)
        return;
    for (int axis = 0; axis < 2; axis++)
        if (r->size[axis] < 0)
            r->size[axis] = IMAGENET_SIDE;
    if (how->resize == RESIZE_TO_FIT) {
        how->resize = RESIZE_SHORTER_SIDE;
        how->resize_to[0] = (int64_t)((double)MAX(r->size[0], r->size[1]) / IMAGENET_CROP_FRACTION);
        how->resize_to[1] = how->resize_to[0];
    }
}

static oxp_status settle_size(image_recipe *r)
{
    const image_options *how = &r->how;
    bool resized = how->resize == RESIZE_EXACT || how->resize == RESIZE_SHORTER_SIDE;
    if (how->letterbox && (how->crop[0] || how->resize == RESIZE_NONE))
        return error_new(OXP_E_ARGUMENT, "--letterbox cannot go with --crop or --resize none");
    for (int axis = 0; axis < 2; axis++) {
        const char *word = axis ? "wide" : "high";
        int64_t *size = &r->size[axis];
        int64_t asked = how->letterbox && resized ? how->resize_to[axis] : how->crop[axis];
        if (asked && *size > 0 && asked != *size)
            return error_new(OXP_E_ARGUMENT,
                             "--%s makes images %" PRId64 " %s, but they must be "
                             "%" PRId64,
                             how->letterbox ? "resize" : "crop", asked, word, *size);
        if (asked)
            *size = asked;
        else if (*size < 0 && how->resize == RESIZE_EXACT)
            *size = how->resize_to[axis];
        if (how->letterbox && *size < 0)
            return error_new(OXP_E_ARGUMENT, "its size is open, so --letterbox needs --resize");
    }
    if (how->imagenet)
        apply_imagenet(r);
    bool too_small = how->resize == RESIZE_EXACT
                         ? how->resize_to[0] < r->size[0] || how->resize_to[1] < r->size[1]
                         : how->resize_to[0] < MIN(r->size[0], r->size[1]);
    if (resized && too_small)
        return error_new(OXP_E_ARGUMENT,
                         "--resize makes images smaller than the %" PRId64 "x%" PRId64
                         " that is needed",
                         r->size[0], r->size[1]);
    return OXP_OK;
}

static oxp_status settle_values(image_recipe *r)
{
    image_options *how = &r->how;
    if (how->range.count == 0) {
        how->range =
            (channel_values){2, {0, dtype_is_float(r->type) || r->type == DT_BOOL ? 1 : 255}};
        if (r->type == DT_INT8 || r->type == DT_UINT16)
            how->range =
                (channel_values){2, {(double)dtype_min(r->type), (double)dtype_max(r->type)}};
    }
    int most = MAX(how->mean.count, how->std.count);
    if ((how->mean.count > 1 && how->mean.count != r->channels) ||
        (how->std.count > 1 && how->std.count != r->channels))
        return error_new(OXP_E_ARGUMENT,
                         "it has %d channel%s, but the mean or the deviation has "
                         "another number of values (%d)",
                         r->channels, r->channels > 1 ? "s" : "", most);
    return OXP_OK;
}

oxp_status image_recipe_make(image_recipe *out, const image_options *how, dtype type, int rank,
                             const int64_t *dims)
{
    static const int64_t open[] = {-1, -1, -1, -1};
    *out = (image_recipe){*how, type == DT_UNKNOWN ? DT_FLOAT32 : type};
    bool numbers =
        (dtype_is_float(out->type) || dtype_is_integer(out->type)) && dtype_bits(out->type) >= 8;
    if (!numbers || !read_shape(out, rank < 0 ? 4 : rank, rank < 0 ? open : dims))
        return error_new(OXP_E_ARGUMENT, "an image cannot become %s%s", dtype_name(out->type),
                         rank < 0 ? "" : shape_text(rank, dims).text);
    OXP_TRY(settle_size(out));
    return settle_values(out);
}

void image_recipe_warn(const image_recipe *recipe, const monitor *watcher)
{
    const image_options *how = &recipe->how;
    double white = MAX(how->range.values[0], how->range.values[1]);
    if (how->mean.count > 0 && how->mean.values[0] > white)
        monitor_warn(watcher, "the mean is %g, but white is %g; is --pixel-range 0:255 missing?",
                     how->mean.values[0], white);
}

bool image_recipes_agree(const image_recipe *a, const image_recipe *b)
{
    return a->type == b->type && a->channels == b->channels && a->how.layout == b->how.layout &&
           a->size[0] == b->size[0] && a->size[1] == b->size[1] && a->flattened == b->flattened &&
           a->has_batch_axis == b->has_batch_axis && a->has_channel_axis == b->has_channel_axis;
}

static void describe_size(buffer *out, const char *step, const int64_t size[2])
{
    buffer_printf(out, ", %s ", step);
    if (size[0] > 0 && size[1] > 0)
        buffer_printf(out, "%" PRId64 "x%" PRId64, size[0], size[1]);
    else
        buffer_printf(out, "%" PRId64 " %s", MAX(size[0], size[1]), size[0] > 0 ? "high" : "wide");
}

static void describe_geometry(buffer *out, const image_recipe *r)
{
    static const char *const filters[] = {"bilinear", "bicubic",         "Lanczos",      "box",
                                          "nearest",  "OpenCV's linear", "OpenCV's area"};
    const image_options *how = &r->how;
    bool sized = r->size[0] > 0 || r->size[1] > 0;
    bool cropped = sized && (how->resize != RESIZE_TO_FIT || how->crop[0]) && !how->letterbox;
    bool resized = how->resize != RESIZE_NONE && (sized || how->resize != RESIZE_TO_FIT);
    if (!resized) {
        buffer_puts(out, ", not resized");
    } else if (how->letterbox) {
        describe_size(out, "letterboxed to", r->size);
        buffer_printf(out, " on grey %d", how->fill);
    } else if (how->resize == RESIZE_SHORTER_SIDE) {
        buffer_printf(out, ", shorter side resized to %" PRId64, how->resize_to[0]);
    } else if (how->resize == RESIZE_EXACT) {
        describe_size(out, "resized to", how->resize_to);
        cropped = how->resize_to[0] != r->size[0] || how->resize_to[1] != r->size[1];
    } else {
        describe_size(out, cropped ? "resized to cover" : "resized to", r->size);
    }
    if (resized)
        buffer_printf(out, " (%s)", filters[how->filter]);
    if (cropped)
        describe_size(out, "centre cropped to", r->size);
}

static void describe_values(buffer *out, const char *step, const channel_values *list)
{
    for (int i = 0; i < list->count; i++)
        buffer_printf(out, "%s%g", i ? "," : step, list->values[i]);
}

void image_recipe_describe(buffer *out, const image_recipe *recipe)
{
    const image_options *how = &recipe->how;
    if (recipe->channels == 1)
        buffer_puts(out, "grey");
    else
        buffer_printf(out, "%s%s", how->bgr ? "BGR" : "RGB", recipe->channels == 4 ? "A" : "");
    describe_geometry(out, recipe);
    buffer_printf(out, ", values %g to %g", how->range.values[0], how->range.values[1]);
    describe_values(out, ", minus ", &how->mean);
    describe_values(out, ", divided by ", &how->std);
    buffer_printf(out, ", as %s %s", dtype_name(recipe->type), recipe->has_batch_axis ? "N" : "");
    if (recipe->has_channel_axis)
        buffer_puts(out, how->layout == LAYOUT_NHWC ? "HWC" : "CHW");
    else
        buffer_puts(out, recipe->flattened ? "(HW)" : "HW");
    if (how->reshaped)
        buffer_printf(out, ", reshaped from %s", how->layout == LAYOUT_NHWC ? "CHW" : "HWC");
}
