#include "check/precision/weights.h"

#include <math.h>

enum {
    PIECE = 512
};

bool coding_along(weight_coding *out, const oxp_tensor *like, const oxp_tensor *scale,
                  const oxp_tensor *zero, int64_t axis, int64_t block_size)
{
    *out = (weight_coding){like->type, scale, zero, 1, MAX(like->count, 1)};
    if (!scale || !dtype_is_float(scale->type) ||
        (zero && zero->count != scale->count && zero->count != 1))
        return false;
    if (scale->count == 1)
        return true;
    axis += axis < 0 ? like->rank : 0;
    if (axis < 0 || axis >= like->rank || block_size < 0 || !like->count)
        return false;
    out->size = (size_t)like->dims[axis];
    out->inner = shape_span(like, (int)axis + 1, like->rank);
    out->block = (size_t)block_size;
    size_t blocks = block_size ? (out->size + out->block - 1) / out->block : 0;
    return scale->count == (block_size ? like->count / out->size * blocks : out->size);
}

/* The scale and the zero point of each of `count` elements. */
static void read_grid(double *scales, double *zeros, const weight_coding *c, size_t first,
                      size_t count)
{
    for (size_t done = 0, run; done < count; done += run) {
        size_t at = first + done, within = at % c->inner, along = at / c->inner % c->size;
        size_t blocks = c->block ? (c->size + c->block - 1) / c->block : 0;
        size_t index =
            c->block ? (at / c->inner / c->size * blocks + along / c->block) * c->inner + within
                     : along;
        /* Neighbours either share a scale or have neighbouring ones. */
        bool shared = c->block ? c->inner == 1 : c->inner > 1;
        run = MIN(count - done, c->inner > 1 ? c->inner - within
                                : c->block   ? MIN(c->block - along % c->block, c->size - along)
                                             : c->size - along);
        const oxp_tensor *from[] = {c->scale, c->zero};
        double *to[] = {scales + done, zeros + done};
        for (size_t k = 0; k < COUNT_OF(from); k++) {
            if (from[k] && from[k]->count > 1 && !shared) {
                tensor_read_doubles(to[k], from[k], index, run);
                continue;
            }
            double value =
                from[k] ? tensor_double_at(from[k], from[k]->count > 1 ? index : 0) : k == 0;
            for (size_t i = 0; i < run; i++)
                to[k][i] = value;
        }
    }
}

oxp_status coding_decode(oxp_tensor **out, const weight_coding *coding, const oxp_tensor *codes)
{
    OXP_TRY(tensor_new(out, NULL, DT_FLOAT32, FORM_STORED, codes->rank, codes->dims));
    float *reals = (*out)->data;
    for (size_t first = 0; first < codes->count; first += PIECE) {
        double values[PIECE], scales[PIECE], zeros[PIECE];
        size_t count = MIN(codes->count - first, PIECE);
        tensor_read_doubles(values, codes, first, count);
        read_grid(scales, zeros, coding, first, count);
        for (size_t i = 0; i < count; i++)
            reals[first + i] = (float)((values[i] - zeros[i]) * scales[i]);
    }
    return OXP_OK;
}

void coding_read(coded_element *out, const weight_coding *coding, const double *values,
                 size_t first, size_t count)
{
    bool floating = dtype_is_float(coding->type);
    double relative = 2 * dtype_roundoff(coding->type),
           least = floating ? dtype_smallest_normal(coding->type) : 0;
    double high = floating ? dtype_largest(coding->type) : (double)dtype_max(coding->type);
    /* A symmetric quantiser leaves the lowest integer unused. */
    double low = floating ? -high : (double)dtype_min(coding->type) + dtype_is_signed(coding->type);
    for (size_t done = 0; done < count; done += PIECE) {
        double scales[PIECE], zeros[PIECE];
        size_t run = MIN(count - done, PIECE);
        read_grid(scales, zeros, coding, first + done, run);
        for (size_t i = 0; i < run; i++) {
            double scale = fabs(scales[i]), a = (low - zeros[i]) * scales[i],
                   b = (high - zeros[i]) * scales[i];
            double step = floating ? relative * MAX(fabs(values[done + i]), least * scale) : scale;
            out[done + i] = (coded_element){step, MIN(a, b), MAX(a, b)};
        }
    }
}

oxp_status codes_unpack(oxp_tensor **out, const oxp_tensor *packed, size_t rows, size_t width,
                        unsigned bits, bool turned)
{
    oxp_tensor *stored;
    OXP_TRY(tensor_to_form(&stored, NULL, packed, FORM_STORED));
    int64_t dims[] = {(int64_t)(turned ? width : rows), (int64_t)(turned ? rows : width)};
    oxp_status status = tensor_new(out, NULL, DT_UINT8, FORM_STORED, 2, dims);
    size_t row_bytes = packed->count / rows, band = 64;
    /* In bands of rows, so that turning stays within the cache. */
    for (size_t top = 0; !status && top < rows; top += band) {
        const uint8_t *bytes = stored->data;
        uint8_t *codes = (*out)->data;
        for (size_t k = 0; k < width; k++)
            for (size_t row = top; row < MIN(top + band, rows); row++)
                codes[turned ? k * rows + row : row * width + k] =
                    bytes[row * row_bytes + k * bits / 8] >> k * bits % 8 & ((1U << bits) - 1);
    }
    tensor_unref(stored);
    return status;
}
