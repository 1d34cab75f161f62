#include "io/resample.h"

#include "base/arena.h"
#include "base/checked.h"
#include <math.h>

/* Weights are fixed-point numbers with Pillow's precision, so that sums round as they do there. */
#define WEIGHT_BITS 22
#define WEIGHT_ONE ((int64_t)1 << WEIGHT_BITS)

/* The source pixels that make one pixel of the result. */
typedef struct taps {
    int64_t first, count;
    int32_t *weights;
} taps;

static double sinc(double x)
{
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

static double filter_at(resample_filter filter, double x)
{
    double d = fabs(x);
    switch (filter) {
    case FILTER_BILINEAR:
        return d < 1 ? 1 - d : 0;
    case FILTER_BICUBIC: /* Keys' kernel with a = -1/2 */
        if (d < 1)
            return (1.5 * d - 2.5) * d * d + 1;
        return d < 2 ? ((-0.5 * d + 2.5) * d - 4) * d + 2 : 0;
    case FILTER_LANCZOS:
        return d < 3 ? sinc(x) * sinc(x / 3) : 0;
    default:
        return x > -0.5 && x <= 0.5;
    }
}

static oxp_status filter_taps(taps *t, arena *memory, resample_filter filter, double centre,
                              double stretch, int64_t source_size)
{
    static const double radii[] = {
        [FILTER_BILINEAR] = 1, [FILTER_BICUBIC] = 2, [FILTER_LANCZOS] = 3, [FILTER_BOX] = 0.5};
    double radius = radii[filter] * stretch;
    t->first = MAX((int64_t)(centre - radius + 0.5), 0);
    t->count = MIN((int64_t)(centre + radius + 0.5), source_size) - t->first;
    OXP_TRY(ARENA_NEW(&t->weights, memory, (size_t)t->count));
    double total = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t k = 0; k < t->count; k++) {
            double weight =
                filter_at(filter, ((double)(t->first + k) - centre + 0.5) * (1 / stretch));
            if (pass == 0)
                total += weight;
            else if (total != 0)
                t->weights[k] = (int32_t)lround(weight / total * WEIGHT_ONE);
        }
    }
    return OXP_OK;
}

static oxp_status plan_axis(taps **out, arena *memory, resample_filter filter, int64_t source_size,
                            resample_span span)
{
    int32_t *whole;
    OXP_TRY(ARENA_NEW(out, memory, (size_t)span.count));
    OXP_TRY(ARENA_NEW(&whole, memory, 1));
    *whole = WEIGHT_ONE;
    double scale = (double)source_size / (double)span.size;
    /* Pillow's nearest neighbour adds up its steps, and their rounding decides the ties. */
    double walked = scale / 2;
    for (int64_t i = 0; filter == FILTER_NEAREST && i < span.first; i++)
        walked += scale;
    for (int64_t i = 0; i < span.count; i++) {
        taps *t = &(*out)[i];
        if (span.size == source_size)
            *t = (taps){span.first + i, 1, whole};
        else if (filter == FILTER_NEAREST)
            *t = (taps){MIN((int64_t)walked, source_size - 1), 1, whole};
        else
            OXP_TRY(filter_taps(t, memory, filter, ((double)(span.first + i) + 0.5) * scale,
                                MAX(scale, 1), source_size));
        walked += scale;
    }
    return OXP_OK;
}

static inline uint16_t rounded(int64_t sum, int white)
{
    sum = (sum + WEIGHT_ONE / 2) >> WEIGHT_BITS;
    return (uint16_t)MIN(MAX(sum, 0), white);
}

/* Inlined, so that the loops over the channels unroll. */
static inline __attribute__((always_inline)) void resize_row(uint16_t *to, const uint16_t *row,
                                                             const taps *plan, int64_t width,
                                                             int channels, int white)
{
    for (const taps *t = plan; t < plan + width; t++) {
        int64_t sums[4] = {0};
        const uint16_t *in = row + t->first * channels;
        for (int64_t k = 0; k < t->count; k++) {
#pragma GCC unroll 4
            for (int c = 0; c < channels; c++)
                sums[c] += (int64_t)t->weights[k] * in[k * channels + c];
        }
#pragma GCC unroll 4
        for (int c = 0; c < channels; c++)
            *to++ = rounded(sums[c], white);
    }
}

static void resize_rows(image *out, const image *from, int64_t first_row, const taps *plan)
{
    for (int64_t y = 0; y < out->height; y++) {
        const uint16_t *row = from->samples + (first_row + y) * from->width * from->channels;
        uint16_t *to = out->samples + y * out->width * out->channels;
        if (out->channels == 3)
            resize_row(to, row, plan, out->width, 3, out->white);
        else if (out->channels == 1)
            resize_row(to, row, plan, out->width, 1, out->white);
        else
            resize_row(to, row, plan, out->width, 4, out->white);
    }
}

/* `from` holds the source's rows from `first_row` on, of which `out` takes the columns from
 * `first_column` on. */
static void resize_columns(image *out, const image *from, int64_t first_row, int64_t first_column,
                           const taps *plan)
{
    int64_t stride = from->width * from->channels;
    uint16_t *to = out->samples;
    for (const taps *t = plan; t < plan + out->height; t++) {
        const uint16_t *in =
            from->samples + (t->first - first_row) * stride + first_column * from->channels;
        for (int64_t i = 0; i < out->width * out->channels; i++) {
            int64_t sum = 0;
            for (int64_t k = 0; k < t->count; k++)
                sum += (int64_t)t->weights[k] * in[k * stride + i];
            *to++ = rounded(sum, out->white);
        }
    }
}

/* Colours are mixed in proportion to their alpha, so that what is invisible does not bleed. */
static void premultiply(image *picture, bool undo)
{
    uint32_t white = (uint32_t)picture->white;
    for (int64_t i = 0; i < picture->height * picture->width; i++) {
        uint16_t *pixel = picture->samples + 4 * i;
        uint32_t alpha = pixel[3];
        for (int c = 0; c < 3; c++) {
            if (!undo)
                pixel[c] = (uint16_t)((pixel[c] * alpha + white / 2) / white);
            else if (alpha > 0)
                pixel[c] = (uint16_t)MIN(pixel[c] * white / alpha, white);
        }
    }
}

static int64_t reach(const taps *plan, int64_t count)
{
    return plan[count - 1].first + plan[count - 1].count - plan->first;
}

static oxp_status resample(image *out, image *halfway, arena *memory, const image *from,
                           resample_filter filter, const resample_span spans[2])
{
    taps *down;
    taps *across;
    OXP_TRY(image_new(out, spans[0].count, spans[1].count, from->channels, from->white));
    OXP_TRY(plan_axis(&down, memory, filter, from->height, spans[0]));
    OXP_TRY(plan_axis(&across, memory, filter, from->width, spans[1]));
    /* Pixels are rounded and clipped between the passes, so their order shows in the result. */
    int64_t rows_lost = from->height - spans[0].size;
    if (rows_lost <= 0 || rows_lost <= 2 * (from->width - spans[1].size)) {
        OXP_TRY(
            image_new(halfway, reach(down, out->height), out->width, out->channels, out->white));
        resize_rows(halfway, from, down->first, across);
        resize_columns(out, halfway, down->first, 0, down);
        return OXP_OK;
    }
    OXP_TRY(image_new(halfway, out->height, reach(across, out->width), out->channels, out->white));
    resize_columns(halfway, from, 0, across->first, down);
    for (int64_t x = out->width - 1; x >= 0; x--)
        across[x].first -= across->first;
    resize_rows(out, halfway, 0, across);
    return OXP_OK;
}

oxp_status image_resample(image *out, const image *from, resample_filter filter, resample_span rows,
                          resample_span columns)
{
    *out = (image){0};
    if (filter >= FILTER_OPENCV_LINEAR)
        return resample_as_opencv(out, from, filter == FILTER_OPENCV_AREA,
                                  (resample_span[]){rows, columns});
    image weighted = {0};
    if (from->channels == 4 && filter != FILTER_NEAREST &&
        (rows.size != from->height || columns.size != from->width)) {
        OXP_TRY(image_with_channels(&weighted, from, 4));
        premultiply(&weighted, false);
        from = &weighted;
    }
    image halfway = {0};
    arena memory = {0};
    oxp_status status =
        resample(out, &halfway, &memory, from, filter, (resample_span[]){rows, columns});
    if (status)
        image_free(out);
    else if (from == &weighted)
        premultiply(out, true);
    arena_free(&memory);
    image_free(&halfway);
    image_free(&weighted);
    return status;
}
