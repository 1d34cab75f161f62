/* What IMAGE_KEYS say. */
#include "api/input_forms.h"
#include "base/words.h"
#include <math.h>
#include <string.h>

#define LONGEST_SIDE 65536

/* Up to four numbers, in brackets or not. Their count is 0 if the text is anything else. */
static channel_values read_numbers(const char *text, const char *separators)
{
    channel_values list = {0};
    text += strspn(text, "[( ");
    while (*text && !strchr("])", *text)) {
        size_t size = 0;
        while (text[size] && !strchr(separators, text[size]) && !strchr(" ])", text[size]))
            size++;
        double value;
        if (list.count == 4 || !str_to_double(&value, (str){text, size}) || !isfinite(value))
            return (channel_values){0};
        list.values[list.count++] = value;
        text += size + strspn(text + size, " ");
        text += *text && strchr(separators, *text);
        text += strspn(text, " ");
    }
    return list;
}

static oxp_status refuse(const option *entry, const char *form)
{
    return error_new(OXP_E_ARGUMENT, "--%s takes %s, not \"%s\"", entry->key, form,
                     entry->text ? entry->text : "");
}

/* `count` tells whether one side was given or both. */
static oxp_status read_sides(int64_t sides[2], int *count, const option *entry, const char *form)
{
    channel_values list = read_numbers(entry->text ? entry->text : "", ",xX");
    *count = list.count;
    if (list.count < 1 || list.count > 2)
        return refuse(entry, form);
    for (int axis = 0; axis < 2; axis++) {
        double side = list.values[axis % list.count];
        if (side < 1 || side > LONGEST_SIDE || side != floor(side))
            return refuse(entry, form);
        sides[axis] = (int64_t)side;
    }
    return OXP_OK;
}

static oxp_status read_geometry(image_options *out, const oxp_options *options)
{
    const option *resize = option_find(options, "resize");
    const option *crop = option_find(options, "crop");
    int count;
    if (resize && str_is(str_of(resize->text), "none")) {
        out->resize = RESIZE_NONE;
    } else if (resize) {
        OXP_TRY(
            read_sides(out->resize_to, &count, resize, "the shorter side, HEIGHTxWIDTH or none"));
        out->resize = count == 1 ? RESIZE_SHORTER_SIDE : RESIZE_EXACT;
    }
    if (crop)
        OXP_TRY(read_sides(out->crop, &count, crop, "a side or HEIGHTxWIDTH"));
    int64_t fill = LETTERBOX_GREY;
    int filter = FILTER_BILINEAR;
    OXP_TRY(option_int(&fill, options, "letterbox-grey", 0, 255));
    OXP_TRY(option_choice(&filter, options, "interpolation", FILTER_NAMES));
    out->letterbox = option_switch(options, "letterbox") || option_find(options, "letterbox-grey");
    out->fill = (int)fill;
    out->filter = (resample_filter)filter;
    return OXP_OK;
}

static oxp_status read_per_channel(channel_values *out, const option *entry, bool positive)
{
    if (!entry)
        return OXP_OK;
    *out = read_numbers(entry->text ? entry->text : "", ",");
    bool valid = out->count > 0;
    for (int i = 0; i < out->count; i++)
        valid = valid && (!positive || out->values[i] > 0);
    return valid ? OXP_OK
                 : refuse(entry, positive ? "a positive number, or one for each channel"
                                          : "a number, or one for each channel");
}

oxp_status image_options_read(image_options *out, const oxp_options *options)
{
    *out = (image_options){.bgr = option_switch(options, "bgr")};
    OXP_TRY(read_geometry(out, options));
    OXP_TRY(read_per_channel(&out->mean, option_find(options, "mean"), false));
    OXP_TRY(read_per_channel(&out->std, option_find(options, "std"), true));
    const option *range = option_find(options, "pixel-range");
    if (range) {
        out->range = read_numbers(range->text ? range->text : "", ":,");
        if (out->range.count != 2)
            return refuse(range, "BLACK:WHITE, such as 0:255");
    }
    int preset = -1;
    int layout = -1;
    OXP_TRY(option_choice(&preset, options, "preset", "imagenet"));
    OXP_TRY(option_choice(&layout, options, "layout", "nchw nhwc reshaped"));
    out->imagenet = preset == 0;
    out->reshaped = LAYOUT_NCHW + layout > LAYOUT_NHWC;
    out->layout = out->reshaped ? LAYOUT_FROM_SHAPE : (image_layout)(LAYOUT_NCHW + layout);
    return OXP_OK;
}

oxp_status image_options_refuse(const oxp_options *options, const char *because)
{
    for (size_t i = 0; options && i < options->entries.count; i++)
        if (words_have(IMAGE_KEYS, str_of(options->entries.items[i].key)))
            return error_new(OXP_E_ARGUMENT, "--%s prepares images, but %s",
                             options->entries.items[i].key, because);
    return OXP_OK;
}
