/* Sizes and offsets round as in torchvision's Resize and CenterCrop. */
#include "io/preprocess.h"

#include <math.h>
#include <stdlib.h>

static void scaled_size(int64_t scaled[2], const int64_t own[2], const image_recipe *r)
{
    const image_options *how = &r->how;
    const int64_t *size = r->size;
    /* The axis that is to have `length` when the proportions are kept. */
    int leading = size[0] > 0 ? 0 : 1;
    int64_t length = size[leading];
    const int64_t *fixed = NULL;
    if (how->letterbox || (how->resize == RESIZE_TO_FIT && how->crop[0])) {
        bool wider = own[1] * size[0] > own[0] * size[1];
        leading = wider == how->letterbox;
        length = size[leading];
    } else if (how->resize == RESIZE_SHORTER_SIDE) {
        leading = own[1] <= own[0];
        length = how->resize_to[0];
    } else if (how->resize == RESIZE_EXACT) {
        fixed = how->resize_to;
    } else if (how->resize == RESIZE_NONE || length < 0) {
        fixed = own;
    } else if (size[0] > 0 && size[1] > 0) {
        fixed = size;
    }
    if (fixed) {
        scaled[0] = fixed[0];
        scaled[1] = fixed[1];
        return;
    }
    double other = (double)(length * own[!leading]) / (double)own[leading];
    scaled[leading] = length;
    scaled[!leading] = MAX((int64_t)(how->letterbox ? nearbyint(other) : other), 1);
}

/* Where the resized pixels lie along an axis of the tensor. */
typedef struct axis_place {
    int64_t size, margin;
    resample_span span;
} axis_place;

static axis_place place_axis(int64_t scaled, int64_t size)
{
    size = size < 0 ? scaled : size;
    if (scaled <= size)
        return (axis_place){size, (size - scaled) / 2, {scaled, 0, scaled}};
    return (axis_place){size, 0, {scaled, (int64_t)nearbyint((double)(scaled - size) / 2), size}};
}

image_placement image_place(const image *picture, const image_recipe *recipe)
{
    image_placement out = {{picture->height, picture->width}};
    int64_t scaled[2];
    scaled_size(scaled, out.image_size, recipe);
    for (int axis = 0; axis < 2; axis++) {
        axis_place place = place_axis(scaled[axis], recipe->size[axis]);
        out.tensor_size[axis] = place.size;
        out.scale[axis] = (double)scaled[axis] / (double)out.image_size[axis];
        out.offset[axis] = (double)(place.margin - place.span.first);
    }
    return out;
}

static double channel_value(const channel_values *list, int channel, double fallback)
{
    return list->count == 0 ? fallback : list->values[list->count == 1 ? 0 : channel];
}

/* value = gain * sample + offset, for a channel of the tensor. */
typedef struct channel_map {
    int source;
    double gain, offset, padding;
} channel_map;

static channel_map map_channel(const image_recipe *r, int channel, int white)
{
    const image_options *how = &r->how;
    double std = channel_value(&how->std, channel, 1);
    double span = (how->range.values[1] - how->range.values[0]) / std;
    double offset = (how->range.values[0] - channel_value(&how->mean, channel, 0)) / std;
    bool swapped = how->bgr && r->channels > 1 && channel < 3;
    double grey = how->letterbox ? how->fill / 255.0 : 0;
    return (channel_map){swapped ? 2 - channel : channel, span / white, offset,
                         span * (channel == 3 ? 1 : grey) + offset};
}

/* One channel of row `y` of the tensor, into every `step`th place of `to`. */
static void fill_row(double *to, int64_t step, const image *picture, const axis_place places[2],
                     int64_t y, channel_map map)
{
    y -= places[0].margin;
    bool inside = y >= 0 && y < picture->height;
    for (int64_t x = 0; (!inside || picture->width < places[1].size) && x < places[1].size; x++)
        to[x * step] = map.padding;
    if (!inside)
        return;
    const uint16_t *row = picture->samples + y * picture->width * picture->channels + map.source;
    to += places[1].margin * step;
    for (int64_t x = 0; x < picture->width; x++)
        to[x * step] = map.gain * row[x * picture->channels] + map.offset;
}

/* Integers round and saturate. */
static void store(oxp_tensor *t, const double *values, int64_t *integers, int64_t first,
                  int64_t count)
{
    const void *wide = values;
    if (dtype_is_integer(t->type)) {
        int64_t low = dtype_min(t->type);
        int64_t high = t->type == DT_UINT64 ? INT64_MAX : dtype_max(t->type);
        for (int64_t i = 0; i < count; i++) {
            int64_t value = double_to_int(nearbyint(values[i]));
            integers[i] = MIN(MAX(value, low), high);
        }
        wide = integers;
    }
    dtype_narrow(t->data, t->type, wide, (size_t)first, (size_t)count);
}

static oxp_status fill_tensor(oxp_tensor *t, arena *scratch, const image *picture,
                              const axis_place places[2], const image_recipe *r)
{
    int64_t height = places[0].size;
    int64_t width = places[1].size;
    double *row;
    int64_t *integers;
    OXP_TRY(ARENA_NEW(&row, scratch, (size_t)(width * r->channels)));
    OXP_TRY(ARENA_NEW(&integers, scratch, (size_t)(width * r->channels)));
    bool interleaved = (r->how.layout == LAYOUT_NHWC) != r->how.reshaped;
    for (int64_t y = 0; y < height; y++) {
        for (int c = 0; c < r->channels; c++) {
            fill_row(interleaved ? row + c : row, interleaved ? r->channels : 1, picture, places, y,
                     map_channel(r, c, picture->white));
            if (!interleaved)
                store(t, row, integers, (c * height + y) * width, width);
        }
        if (interleaved)
            store(t, row, integers, y * width * r->channels, width * r->channels);
    }
    return OXP_OK;
}

static oxp_status new_tensor(oxp_tensor **out, block_cache *cache, const axis_place places[2],
                             const image_recipe *r)
{
    int64_t dims[4];
    int rank = 0;
    bool channels_last = r->how.layout == LAYOUT_NHWC;
    if (r->has_batch_axis)
        dims[rank++] = 1;
    if (r->has_channel_axis && !channels_last)
        dims[rank++] = r->channels;
    dims[rank++] = places[0].size * (r->flattened ? places[1].size : 1);
    if (!r->flattened)
        dims[rank++] = places[1].size;
    if (r->has_channel_axis && channels_last)
        dims[rank++] = r->channels;
    return tensor_new(out, cache, r->type, FORM_STORED, rank, dims);
}

oxp_status image_to_tensor(oxp_tensor **out, block_cache *cache, const image *picture,
                           const image_recipe *recipe)
{
    *out = NULL;
    int64_t scaled[2];
    scaled_size(scaled, (int64_t[]){picture->height, picture->width}, recipe);
    if (MAX(scaled[0], scaled[1]) > MAX_IMAGE_PIXELS)
        return error_new(OXP_E_LIMIT, "the image is too narrow to be resized in proportion");
    axis_place places[] = {place_axis(scaled[0], recipe->size[0]),
                           place_axis(scaled[1], recipe->size[1])};
    image converted = {0};
    if (picture->channels != recipe->channels) {
        OXP_TRY(image_with_channels(&converted, picture, recipe->channels));
        picture = &converted;
    }
    image resized;
    arena scratch = {0};
    oxp_status status =
        image_resample(&resized, picture, recipe->how.filter, places[0].span, places[1].span);
    if (!status)
        status = new_tensor(out, cache, places, recipe);
    if (!status)
        status = fill_tensor(*out, &scratch, &resized, places, recipe);
    if (status) {
        tensor_unref(*out);
        *out = NULL;
    }
    arena_free(&scratch);
    image_free(&resized);
    image_free(&converted);
    return status;
}
