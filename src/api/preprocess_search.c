#include "api/preprocess_search.h"

#include "base/words.h"
#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Nearer than this, what is left is the rounding of float32. */
#define EXACT 1e-5
#define MOST_ROUNDS 3
/* A change without which the distance is at most this many times as large explains nothing. */
#define IDLE_CHANGE 3
/* The first few of each list are the commonest, and are tried in every combination. */
#define COMMON_VALUES 5
#define COMMON_PLACES 4
#define PLACES 9
/* Of a pixel's full range: a fit from pixels that were resized a little otherwise. */
#define FIT_NOISE 2e-3

typedef struct value_scheme {
    channel_values range, mean, std;
} value_scheme;

#define UNIT     \
    {            \
        2,       \
        {        \
            0, 1 \
        }        \
    }
#define BYTE       \
    {              \
        2,         \
        {          \
            0, 255 \
        }          \
    }

static const value_scheme schemes[] = {
    {UNIT},
    {BYTE},
    {UNIT, {3, {0.485, 0.456, 0.406}}, {3, {0.229, 0.224, 0.225}}}, /* ImageNet */
    {{2, {-1, 1}}},
    {BYTE, {3, {103.939, 116.779, 123.68}}}, /* Caffe and Keras */
    {BYTE, {3, {123.68, 116.779, 103.939}}},
    {BYTE, {3, {104, 117, 123}}},
    {UNIT, {3, {0.406, 0.456, 0.485}}, {3, {0.225, 0.224, 0.229}}},
    {BYTE, {3, {0.485, 0.456, 0.406}}, {3, {0.229, 0.224, 0.225}}}, /* without the division */
    {UNIT,
     {3, {0.48145466, 0.4578275, 0.40821073}},
     {3, {0.26862954, 0.26130258, 0.27577711}}}, /* CLIP */
    {UNIT, {1, {0.1307}}, {1, {0.3081}}},        /* MNIST */
    {BYTE, {1, {127.5}}, {1, {128}}},
    {{2, {-0.5, 0.5}}},
    {{2, {-128, 127}}},
};

static image_options with_values(image_options how, size_t scheme)
{
    how.range = schemes[scheme].range;
    how.mean = schemes[scheme].mean;
    how.std = schemes[scheme].std;
    return how;
}

/* Stretched; resized and cropped in five ways; letterboxed on three greys. */
static image_options with_place(image_options how, const preprocess_search *s, size_t place)
{
    static const struct {
        double margin; /* of the resized side over the cropped one; 0 for none */
        bool exact;
        int grey; /* for a letterbox, or -1 */
    } places[PLACES] = {{0, true, -1},
                        {1, false, -1},
                        {1 / 0.875, false, -1},
                        {0, true, 114},
                        {0, true, 0},
                        {0, true, 128},
                        {1 / 0.875, true, -1},
                        {232 / 224.0, false, -1},
                        {236 / 224.0, false, -1}};
    bool open = s->plain.size[0] < 0 || s->plain.size[1] < 0;
    double margin = places[place].margin;
    how.letterbox = places[place].grey >= 0;
    how.fill = how.letterbox ? places[place].grey : LETTERBOX_GREY;
    how.resize = margin == 1 || (margin == 0 && !open) ? RESIZE_TO_FIT
                 : places[place].exact                 ? RESIZE_EXACT
                                                       : RESIZE_SHORTER_SIDE;
    for (int axis = 0; axis < 2; axis++) {
        int64_t side = places[place].exact ? s->size[axis] : MAX(s->size[0], s->size[1]);
        how.resize_to[axis] =
            how.resize == RESIZE_TO_FIT ? 0 : (int64_t)((double)side * MAX(margin, 1) + 1e-6);
        how.crop[axis] = margin == 1 || (margin > 0 && open) ? s->size[axis] : 0;
    }
    return how;
}

static oxp_status try_one(preprocess_search *s, image_options how)
{
    double distance;
    if (s->best_distance < EXACT)
        return OXP_OK;
    OXP_TRY(s->measure(&distance, &how, s->context));
    if (distance < s->best_distance) {
        s->best = how;
        s->best_distance = distance;
    }
    return OXP_OK;
}

static int orders(const preprocess_search *s)
{
    return s->given.channels > 1 ? 2 : 1;
}

/* One kind of mistake at a time, each from the best so far. */
static oxp_status try_each_kind(preprocess_search *s)
{
    for (int order = 0; order < orders(s); order++) {
        image_options how = s->best;
        how.bgr = order;
        OXP_TRY(try_one(s, how));
        for (size_t i = 0; i < COUNT_OF(schemes) && !s->values_are_fitted; i++)
            OXP_TRY(try_one(s, with_values(how, i)));
    }
    image_options how = s->best;
    how.reshaped = !how.reshaped;
    OXP_TRY(orders(s) > 1 ? try_one(s, how) : OXP_OK);
    for (size_t place = 0; place < PLACES; place++)
        OXP_TRY(try_one(s, with_place(s->best, s, place)));
    for (resample_filter filter = 0; filter < FILTER_COUNT; filter++) {
        how = s->best;
        how.filter = filter;
        OXP_TRY(try_one(s, how));
    }
    return OXP_OK;
}

/* Where two mistakes meet, mending one alone need not bring the outputs any nearer. */
static oxp_status try_combinations(preprocess_search *s, image_options start)
{
    size_t values = s->values_are_fitted ? 1 : COMMON_VALUES;
    for (size_t i = 0; i < values * (COMMON_PLACES + 1) * (size_t)orders(s); i++) {
        size_t place = i / values % (COMMON_PLACES + 1);
        image_options how = s->values_are_fitted ? start : with_values(start, i % values);
        how = place < COMMON_PLACES ? with_place(how, s, place) : how;
        how.reshaped = place == COMMON_PLACES && orders(s) > 1;
        how.bgr = i / values / (COMMON_PLACES + 1);
        OXP_TRY(try_one(s, how));
    }
    return OXP_OK;
}

/* Beside a real fault, some changes help a little by chance. Each must earn its place. */
static oxp_status undo_idle_changes(preprocess_search *s, image_options start)
{
    for (int kind = 0; kind < 3 && s->best_distance < s->first_distance; kind++) {
        image_options how = s->best;
        if (kind == 0) {
            how.filter = start.filter;
        } else if (kind == 1) {
            how.bgr = start.bgr;
        } else {
            how.resize = start.resize;
            how.letterbox = start.letterbox;
            how.fill = start.fill;
            memcpy(how.resize_to, start.resize_to, sizeof how.resize_to);
            memcpy(how.crop, start.crop, sizeof how.crop);
        }
        double distance;
        OXP_TRY(s->measure(&distance, &how, s->context));
        if (distance <= IDLE_CHANGE * s->best_distance) {
            s->best = how;
            s->best_distance = distance;
        }
    }
    return OXP_OK;
}

image_options preprocess_search_start(const preprocess_search *s)
{
    image_options start = s->given.how;
    /* The recipe has the preset's other parts already. */
    for (int axis = 0; axis < 2 && start.imagenet && !start.letterbox && s->plain.size[axis] < 0;
         axis++)
        start.crop[axis] = s->size[axis];
    start.imagenet = false;
    return start;
}

oxp_status preprocess_search_run(preprocess_search *s)
{
    image_options start = preprocess_search_start(s);
    s->best = start;
    OXP_TRY(s->measure(&s->first_distance, &s->best, s->context));
    s->best_distance = s->first_distance = isnan(s->first_distance) ? INFINITY : s->first_distance;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        double before = s->best_distance;
        OXP_TRY(try_each_kind(s));
        OXP_TRY(round == 0 ? try_combinations(s, start) : OXP_OK);
        if (!(s->best_distance < 0.9 * before))
            break;
    }
    return undo_idle_changes(s, start);
}

/* What a pixel of this brightness, from 0 to 1, becomes. */
static double value_of(const image_options *how, int channel, double pixel)
{
    double mean = how->mean.count ? how->mean.values[channel % how->mean.count] : 0;
    double std = how->std.count ? how->std.values[channel % how->std.count] : 1;
    return (how->range.values[0] + pixel * (how->range.values[1] - how->range.values[0]) - mean) /
           std;
}

void preprocess_round_values(image_options *how, int channels)
{
    image_options fitted = *how;
    double least = FIT_NOISE;
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        image_options usual = with_values(fitted, i);
        double gap = usual.mean.count > 1 && usual.mean.count != channels ? INFINITY : 0;
        for (int c = 0; c < channels; c++)
            for (int pixel = 0; pixel < 2; pixel++)
                gap = fmax(gap, fabs(value_of(&usual, c, pixel) - value_of(&fitted, c, pixel)) /
                                    (value_of(&usual, c, 1) - value_of(&usual, c, 0)));
        if (gap < least) {
            *how = usual;
            least = gap;
        }
    }
}

static oxp_status add_flag(flag_list *out, arena *memory, const char *key, buffer *value)
{
    const char *text =
        value && !value->failed ? arena_copy(memory, value->data, value->size) : NULL;
    if (value && !text)
        return error_memory();
    if (value)
        buffer_clear(value);
    OXP_TRY(VEC_PUSH(memory, out, key));
    return VEC_PUSH(memory, out, text);
}

static buffer *sides(buffer *out, const int64_t size[2], bool both)
{
    buffer_printf(out, "%" PRId64, size[0]);
    if (both)
        buffer_printf(out, "x%" PRId64, size[1]);
    return out;
}

static buffer *numbers(buffer *out, const channel_values *list, const char *between)
{
    for (int i = 0; i < list->count; i++)
        buffer_printf(out, "%s%.8g", i ? between : "", list->values[i]);
    return out;
}

static buffer *word(buffer *out, const char *words, int position)
{
    str found = {0};
    for (int i = 0; i <= position; i++)
        words_next(&found, &words);
    buffer_add(out, found.data, found.size);
    return out;
}

static oxp_status list_flags(flag_list *out, arena *memory, buffer *b, const image_options *how,
                             const image_recipe *plain)
{
    if (how->resize != RESIZE_TO_FIT)
        OXP_TRY(add_flag(out, memory, "resize",
                         how->resize == RESIZE_NONE
                             ? word(b, "none", 0)
                             : sides(b, how->resize_to, how->resize == RESIZE_EXACT)));
    if (how->crop[0])
        OXP_TRY(add_flag(out, memory, "crop", sides(b, how->crop, how->crop[0] != how->crop[1])));
    if (how->letterbox && how->fill == LETTERBOX_GREY)
        OXP_TRY(add_flag(out, memory, "letterbox", NULL));
    else if (how->letterbox)
        OXP_TRY(
            add_flag(out, memory, "letterbox-grey", sides(b, (int64_t[]){how->fill, 0}, false)));
    if (how->filter != FILTER_BILINEAR)
        OXP_TRY(add_flag(out, memory, "interpolation", word(b, FILTER_NAMES, (int)how->filter)));
    if (how->bgr)
        OXP_TRY(add_flag(out, memory, "bgr", NULL));
    if (how->range.values[0] != plain->how.range.values[0] ||
        how->range.values[1] != plain->how.range.values[1])
        OXP_TRY(add_flag(out, memory, "pixel-range", numbers(b, &how->range, ":")));
    if (how->mean.count)
        OXP_TRY(add_flag(out, memory, "mean", numbers(b, &how->mean, ",")));
    if (how->std.count)
        OXP_TRY(add_flag(out, memory, "std", numbers(b, &how->std, ",")));
    if (how->reshaped || how->layout != plain->how.layout)
        OXP_TRY(add_flag(
            out, memory, "layout",
            word(b, "nchw nhwc reshaped", how->reshaped ? 2 : how->layout == LAYOUT_NHWC)));
    return OXP_OK;
}

oxp_status preprocess_flags(flag_list *out, arena *memory, const image_options *how,
                            const image_recipe *plain)
{
    *out = (flag_list){0};
    buffer value = {0};
    oxp_status status = list_flags(out, memory, &value, how, plain);
    buffer_free(&value);
    return status;
}
