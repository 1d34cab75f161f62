/* The arithmetic of OpenCV's resize for 8-bit images, which decides how each pixel rounds. */
#include "io/resample.h"

#include "base/arena.h"
#include "base/checked.h"
#include <math.h>

#define WEIGHT_ONE 2048

/* Two neighbours. Unlike Pillow's filter, this does not widen when it shrinks an image. */
typedef struct pair {
    int64_t at[2];
    int64_t weights[2];
} pair;

static pair pair_for(int64_t index, int64_t source, int64_t size, bool area, bool across)
{
    double stretch = (double)size / (double)source, scale = 1 / stretch;
    float place = (float)(((double)index + 0.5) * scale - 0.5);
    int64_t first = (int64_t)(area ? floor((double)index * scale) : floorf(place));
    float share =
        area ? (float)((double)(index + 1) - (double)(first + 1) * stretch) : place - (float)first;
    if (area)
        share = share <= 0 ? 0 : share - floorf(share);
    if (across && (first < 0 || first >= source - 1))
        share = 0;
    return (pair){{MIN(MAX(first, 0), source - 1), MIN(MAX(first + 1, 0), source - 1)},
                  {lrintf((1 - share) * WEIGHT_ONE), lrintf(share * WEIGHT_ONE)}};
}

static oxp_status interpolate(image *out, arena *memory, const image *from, bool area,
                              const resample_span spans[2])
{
    pair *columns;
    OXP_TRY(ARENA_NEW(&columns, memory, (size_t)out->width));
    for (int64_t x = 0; x < out->width; x++)
        columns[x] = pair_for(spans[1].first + x, from->width, spans[1].size, area, true);
    uint16_t *to = out->samples;
    for (int64_t y = 0; y < out->height; y++) {
        pair rows = pair_for(spans[0].first + y, from->height, spans[0].size, area, false);
        for (const pair *p = columns; p < columns + out->width; p++) {
            for (int c = 0; c < from->channels; c++) {
                int64_t quarters = 0;
                for (int k = 0; k < 2; k++) {
                    const uint16_t *row =
                        from->samples + rows.at[k] * from->width * from->channels + c;
                    int64_t mixed = row[p->at[0] * from->channels] * p->weights[0] +
                                    row[p->at[1] * from->channels] * p->weights[1];
                    quarters += rows.weights[k] * (mixed >> 4) >> 16;
                }
                *to++ = (uint16_t)MIN((quarters + 2) >> 2, from->white);
            }
        }
    }
    return OXP_OK;
}

/* The source pixels under one of the result; the first and the last may be covered in part. */
typedef struct cover {
    int64_t first, count;
    float head, body, tail;
} cover;

static cover cover_for(int64_t index, int64_t source, int64_t size)
{
    double scale = 1 / ((double)size / (double)source);
    double from = (double)index * scale, to = from + scale,
           width = MIN(scale, (double)source - from);
    int64_t end = MIN((int64_t)floor(to), source - 1), start = MIN((int64_t)ceil(from), end);
    double head = (double)start - from, tail = to - (double)end;
    bool has_head = head > 1e-3, has_tail = tail > 1e-3;
    cover c = {start - has_head, end - start + has_head + has_tail, .body = (float)(1 / width)};
    c.tail = has_tail ? (float)(MIN(MIN(tail, 1), width) / width) : c.body;
    c.head = has_head ? (float)(head / width) : c.count == 1 ? c.tail : c.body;
    return c;
}

static float weight_in(const cover *c, int64_t k)
{
    return k == 0 ? c->head : k == c->count - 1 ? c->tail : c->body;
}

/* With `whole`, each source pixel lies under just one, and the sum is exact. */
static uint16_t average(const image *from, const cover *rows, const cover *columns, int channel,
                        bool whole)
{
    float total = 0;
    int64_t sum = 0;
    for (int64_t y = 0; y < rows->count; y++) {
        const uint16_t *in = from->samples +
                             ((rows->first + y) * from->width + columns->first) * from->channels +
                             channel;
        float across = 0;
        for (int64_t x = 0; x < columns->count; x++) {
            across += (float)in[x * from->channels] * weight_in(columns, x);
            sum += in[x * from->channels];
        }
        total += across * weight_in(rows, y);
    }
    if (whole && rows->count == 2 && columns->count == 2)
        return (uint16_t)((sum + 2) >> 2);
    long value =
        lrintf(whole ? (float)sum * (1.0F / (float)(rows->count * columns->count)) : total);
    return (uint16_t)MIN(value, from->white);
}

static oxp_status shrink(image *out, arena *memory, const image *from, const resample_span spans[2])
{
    cover *columns;
    bool whole = from->height % spans[0].size == 0 && from->width % spans[1].size == 0;
    OXP_TRY(ARENA_NEW(&columns, memory, (size_t)out->width));
    for (int64_t x = 0; x < out->width; x++)
        columns[x] = cover_for(spans[1].first + x, from->width, spans[1].size);
    uint16_t *to = out->samples;
    for (int64_t y = 0; y < out->height; y++) {
        cover rows = cover_for(spans[0].first + y, from->height, spans[0].size);
        for (int64_t x = 0; x < out->width; x++)
            for (int c = 0; c < from->channels; c++)
                *to++ = average(from, &rows, &columns[x], c, whole);
    }
    return OXP_OK;
}

oxp_status resample_as_opencv(image *out, const image *from, bool area,
                              const resample_span spans[2])
{
    OXP_TRY(image_new(out, spans[0].count, spans[1].count, from->channels, from->white));
    bool shrinks = spans[0].size <= from->height && spans[1].size <= from->width;
    arena memory = {0};
    oxp_status status = area && shrinks ? shrink(out, &memory, from, spans)
                                        : interpolate(out, &memory, from, area, spans);
    arena_free(&memory);
    if (status)
        image_free(out);
    return status;
}
