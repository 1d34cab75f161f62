#include "sim/support/heads.h"

#include "sim/support/netop.h"

#include <math.h>
#include <string.h>

size_t heads_elements(const heads *h)
{
    return (size_t)h->batch * (size_t)h->count * (size_t)h->length * (size_t)h->size;
}

/* New memory for the shape in `h`; `*scale` stays NULL unless it is asked for. */
static oxp_status allocate(double **values, double **scale, op_call *call, const heads *h,
                           bool scaled)
{
    size_t count;
    OXP_TRY(shape_count(&count, 4, (int64_t[]){h->batch, h->count, h->length, h->size}));
    *scale = NULL;
    if (scaled)
        OXP_TRY(zeroed_doubles(scale, call, count));
    return zeroed_doubles(values, call, count);
}

static size_t row_count(const heads *h)
{
    return h->size ? heads_elements(h) / h->size : 0;
}

oxp_status heads_of(heads *out, const oxp_tensor *t, const char *what)
{
    OXP_TRY(CHECK_SHAPE(t, what, -1, -1, -1, -1));
    *out = (heads){t->dims[0], t->dims[1], t->dims[2], t->dims[3], t->f};
    return OXP_OK;
}

oxp_status heads_split(heads *out, op_call *call, const oxp_tensor *t, int64_t count,
                       const char *what)
{
    OXP_TRY(CHECK_SHAPE(t, what, -1, -1, -1));
    if (count < 1 || t->dims[2] % count != 0)
        return op_invalid("%s has shape %s, which does not split into %lld heads", what,
                          SHAPE_OF(t), (long long)count);
    int64_t size = t->dims[2] / count;
    return heads_unpack(out, call, t, NULL, (head_columns){count, size, 0, size});
}

oxp_status heads_read(heads *out, op_call *call, const oxp_tensor *t, int64_t count,
                      const char *what)
{
    return t->rank == 4 ? heads_of(out, t, what) : heads_split(out, call, t, count, what);
}

oxp_status heads_unpack(heads *out, op_call *call, const oxp_tensor *t, const double *scale,
                        head_columns at)
{
    *out = (heads){t->dims[0], at.count, t->dims[1], at.size};
    double *values, *scales;
    OXP_TRY(allocate(&values, &scales, call, out, scale != NULL));
    size_t width = shape_span(t, 2, t->rank), bytes = at.size * sizeof(double);
    for (size_t row = 0; row < row_count(out); row++) {
        size_t head = row / out->length % at.count;
        size_t token = row / out->length / at.count * out->length + row % out->length;
        size_t from = token * width + at.first + head * at.stride;
        memcpy(values + row * at.size, t->f + from, bytes);
        if (scale && scales)
            memcpy(scales + row * at.size, scale + from, bytes);
    }
    out->values = values;
    out->scale = scales;
    return OXP_OK;
}

oxp_status heads_add_bias(heads *h, op_call *call, const double *bias, dtype type)
{
    double *values, *scale, stored = narrow_rounding_weight(type);
    OXP_TRY(allocate(&values, &scale, call, h, call->bounds));
    for (size_t row = 0; row < row_count(h); row++) {
        const double *addends = bias + row / h->length % h->count * h->size;
        for (size_t k = 0, i = row * h->size; k < (size_t)h->size; k++, i++) {
            values[i] = h->values[i] + addends[k];
            if (scale)
                scale[i] = (1 + stored) * fabs(values[i]) + (h->scale ? h->scale[i] : 0);
        }
    }
    h->values = values;
    h->scale = scale;
    return OXP_OK;
}

static void copy_positions(double *to, const double *from, size_t first, size_t count)
{
    if (to && from && count > 0)
        memcpy(to, from + first, count * sizeof *to);
}

oxp_status heads_after(heads *h, op_call *call, const heads *past, const int64_t *kept,
                       int64_t length)
{
    if (past->length > 0 &&
        (past->batch != h->batch || past->count != h->count || past->size != h->size))
        return op_invalid(
            "the cache has shape %s, but what is added to it has %s",
            shape_text(4, (int64_t[]){past->batch, past->count, past->length, past->size}).text,
            shape_text(4, (int64_t[]){h->batch, h->count, h->length, h->size}).text);
    heads added = *h;
    h->length = length;
    double *values, *scale;
    OXP_TRY(allocate(&values, &scale, call, h, added.scale != NULL));
    size_t planes = heads_elements(h) ? h->batch * h->count : 0, size = h->size;
    for (size_t plane = 0; plane < planes; plane++) {
        size_t before = (kept ? kept[plane / h->count] : past->length) * size;
        size_t at = plane * length * size, count = added.length * size;
        copy_positions(values + at, past->values, plane * past->length * size, before);
        copy_positions(values + at + before, added.values, plane * count, count);
        copy_positions(scale ? scale + at + before : NULL, added.scale, plane * count, count);
    }
    h->values = values;
    h->scale = scale;
    return OXP_OK;
}

oxp_status heads_after_past(heads *h, op_call *call, const oxp_tensor *past)
{
    if (!past)
        return OXP_OK;
    heads before;
    OXP_TRY(heads_of(&before, past, "the cache"));
    return heads_after(h, call, &before, NULL, before.length + h->length);
}

static oxp_status check_rotation(const heads *h, const rotation *r)
{
    if (r->cos->rank < 2 || !shape_equal(r->cos, r->sin))
        return op_invalid("the cosines have shape %s and the sines %s", SHAPE_OF(r->cos),
                          SHAPE_OF(r->sin));
    int64_t width = r->cos->dims[r->cos->rank - 1];
    if (r->size < 1 || r->size % 2 != 0 || r->size > h->size || r->size > 2 * width)
        return op_invalid("%lld elements of a head of %lld cannot turn by %lld angles",
                          (long long)r->size, (long long)h->size, (long long)width);
    int64_t positions = r->cos->count / width;
    for (int64_t token = 0; heads_elements(h) && token < h->batch * h->length; token++)
        if (r->rows[token] < 0 || r->rows[token] >= positions)
            return op_invalid("the position %lld is outside a cache of %lld",
                              (long long)r->rows[token], (long long)positions);
    return OXP_OK;
}

oxp_status heads_rotate(heads *h, op_call *call, const rotation *r)
{
    OXP_TRY(check_rotation(h, r));
    size_t half = r->size / 2, width = r->cos->dims[r->cos->rank - 1];
    double *values, *scale, *cos, *sin, term = 1 + narrow_rounding_weight(r->cos->type);
    OXP_TRY(allocate(&values, &scale, call, h, call->bounds));
    OXP_TRY(op_doubles(&cos, call, half));
    OXP_TRY(op_doubles(&sin, call, half));
    copy_positions(values, h->values, 0, heads_elements(h));
    copy_positions(scale, h->scale, 0, heads_elements(h));
    for (size_t row = 0; row < row_count(h); row++) {
        size_t token = row / h->length / h->count * h->length + row % h->length;
        tensor_read_doubles(cos, r->cos, r->rows[token] * width, half);
        tensor_read_doubles(sin, r->sin, r->rows[token] * width, half);
        for (size_t k = 0; k < half; k++) {
            size_t i = row * h->size + (r->interleaved ? 2 * k : k);
            size_t j = i + (r->interleaved ? 1 : half);
            double real = values[i], imaginary = values[j];
            values[i] = real * cos[k] - imaginary * sin[k];
            values[j] = real * sin[k] + imaginary * cos[k];
            if (!scale)
                continue;
            real = term * fabs(real) + scale[i];
            imaginary = term * fabs(imaginary) + scale[j];
            scale[i] = real * fabs(cos[k]) + imaginary * fabs(sin[k]);
            scale[j] = real * fabs(sin[k]) + imaginary * fabs(cos[k]);
        }
    }
    h->values = values;
    h->scale = scale;
    return OXP_OK;
}

oxp_status heads_output(op_call *call, size_t slot, dtype type, int rank, const heads *h)
{
    if (!op_wants(call, slot))
        return OXP_OK;
    int64_t dims[] = {h->batch, h->count, h->length, h->size};
    if (rank == 3) {
        dims[1] = h->length;
        if (!checked_mul(&dims[2], h->count, h->size))
            return error_memory();
    }
    oxp_tensor *y;
    double *scale;
    OXP_TRY(op_output(&y, call, slot, type, rank, dims));
    OXP_TRY(op_scale(&scale, call, slot));
    if (scale && y->count > 0)
        memset(scale, 0, y->count * sizeof *scale);
    for (size_t row = 0; row < row_count(h); row++) {
        size_t head = row / h->length % h->count;
        size_t token = row / h->length / h->count * h->length + row % h->length;
        size_t at = (rank == 3 ? token * h->count + head : row) * h->size;
        copy_positions(y->f + at, h->values, row * h->size, h->size);
        copy_positions(scale ? scale + at : NULL, h->scale, row * h->size, h->size);
    }
    return OXP_OK;
}
