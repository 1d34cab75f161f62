/* MaxPool, GlobalMaxPool, ONNX Runtime's NhwcMaxPool, and MaxUnpool. */
#include "sim/support/netop.h"
#include "sim/support/sliding.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static oxp_status max_pool(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    sliding s;
    int64_t dims[MAX_RANK];
    OXP_TRY(op_sliding(&s, call, x, NULL));
    sliding_output_dims(dims, &s, x->dims[0], x->dims[1]);
    return op_max_pool(call, &s, dims);
}

static oxp_status nhwc_max_pool(op_call *call)
{
    const char *attributes = "auto_pad ceil_mode dilations kernel_shape pads strides";
    OXP_TRY(check_signature(call, (signature){"N", 1, attributes}));
    const oxp_tensor *x = op_input(call, 0);
    if (x->rank < 3)
        return op_invalid("the input is %s, but must be [N, spatial..., C]", SHAPE_OF(x));
    int spatial = x->rank - 2;
    int64_t channels = x->dims[x->rank - 1], dims[MAX_RANK] = {x->dims[0], channels};
    memcpy(dims + 2, x->dims + 1, (size_t)spatial * sizeof *dims);
    oxp_tensor *channels_first; /* only its shape is read */
    OXP_TRY(tensor_reshaped(&channels_first, x, x->rank, dims));
    OXP_TRY(op_keep(call, channels_first));
    sliding s;
    OXP_TRY(op_sliding(&s, call, channels_first, NULL));
    for (int d = 0; d < spatial; d++)
        dims[1 + d] = s.axes[d].output;
    dims[1 + spatial] = channels;
    sliding_add_channels(&s, channels);
    return op_max_pool(call, &s, dims);
}

static oxp_status global_max_pool(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    int64_t dims[MAX_RANK];
    OXP_TRY(op_global_dims(dims, x));
    sliding s = sliding_whole(x->count ? shape_span(x, 2, x->rank) : 0);
    return op_max_pool(call, &s, dims);
}

/* Whether each index, counted in a tensor of the shape `dims`, lies in its element's own window. */
static bool indices_fit(const oxp_tensor *indices, const sliding *s, const int64_t *dims)
{
    for (size_t i = 0; i < indices->count; i++) {
        int64_t at[MAX_RANK], index = indices->i[i];
        sliding_output_at(at, s, i % s->output_count);
        for (int d = s->rank - 1; d >= 0; index /= dims[2 + d--]) {
            if (index < 0 || dims[2 + d] == 0)
                return false;
            int64_t tap = index % dims[2 + d] - sliding_position(&s->axes[d], at[d], 0);
            if (tap < 0 || tap >= s->axes[d].kernel)
                return false;
        }
        if (index != (int64_t)(i / s->output_count))
            return false;
    }
    return true;
}

/* The same coordinates in a tensor that is nowhere smaller. */
static size_t index_in_larger(int64_t index, const int64_t *dims, const oxp_tensor *larger)
{
    size_t moved = 0, stride = 1;
    for (int d = larger->rank - 1; d >= 0; d--) {
        moved += index % dims[d] * stride;
        index /= dims[d];
        stride *= larger->dims[d];
    }
    return moved;
}

static oxp_status unpooled_output(oxp_tensor **out, op_call *call, const int64_t *natural)
{
    const oxp_tensor *x = op_input(call, 0);
    int_list shape;
    OXP_TRY(op_int_list(&shape, call, 2, NULL));
    if (shape.given && shape.count != (size_t)x->rank)
        return op_invalid("output_shape has %zu values, but the input has rank %d", shape.count,
                          x->rank);
    return op_output(out, call, 0, x->type, x->rank, shape.given ? shape.items : natural);
}

/* With output_shape, MaxPool's indices count in that shape. The standard's own example counts them
 * in the shape that the attributes imply, and pads the result. Only one reading can keep every
 * index inside its window, and that one is taken. */
static bool counts_in_natural_shape(const oxp_tensor *indices, const sliding *s,
                                    const int64_t *natural, const oxp_tensor *y)
{
    for (int d = 0; d < y->rank; d++)
        if (y->dims[d] < natural[d])
            return false;
    return !indices_fit(indices, s, y->dims) && indices_fit(indices, s, natural);
}

static oxp_status max_unpool(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0), *indices = op_input(call, 1);
    if (!dtype_is_float(x->type) || !dtype_is_integer(indices->type) || !shape_equal(x, indices))
        return op_invalid(
            "it needs floating values and integer indices of one shape, not %s and %s", SHAPE_OF(x),
            SHAPE_OF(indices));
    sliding s;
    OXP_TRY(op_sliding_transposed(&s, call, x, NULL));
    int64_t natural[MAX_RANK] = {x->dims[0], x->dims[1]};
    for (int d = 0; d < s.rank; d++)
        natural[d + 2] = s.axes[d].input;
    oxp_tensor *y;
    OXP_TRY(unpooled_output(&y, call, natural));
    memset(y->f, 0, y->count * sizeof *y->f);

    bool padded = op_input(call, 2) && counts_in_natural_shape(indices, &s, natural, y);
    if (padded)
        op_allow(call, (leeway){0, 0, y->count, -INFINITY, INFINITY,
                                "the specification does not say in which shape the indices count"});
    for (size_t i = 0; i < x->count; i++) {
        int64_t index = indices->i[i];
        if (index < 0 || (size_t)index >= y->count)
            return op_invalid("index %" PRId64 " is out of range for the output %s", index,
                              SHAPE_OF(y));
        size_t at = padded ? index_in_larger(index, natural, y) : (size_t)index;
        if (y->f[at] != 0 && y->f[at] != x->f[i])
            op_allow(call,
                     (leeway){0, at, 1, y->f[at], y->f[at], "several values have the same index"});
        y->f[at] = x->f[i];
    }
    return OXP_OK;
}

static bool gives_no_indices(const op_call *call)
{
    return !op_wants(call, 1);
}

const op_def max_pool_ops[] = {
    {"MaxPool", max_pool, ROUNDING_EXACT, .on_device = OP_INPUT(0),
     .suits_device = gives_no_indices},
    {"GlobalMaxPool", global_max_pool, ROUNDING_EXACT, .on_device = OP_INPUT(0)},
    {"MaxUnpool", max_unpool, ROUNDING_EXACT},
    {"NhwcMaxPool", nhwc_max_pool, ROUNDING_EXACT, .domain = DOMAIN_MICROSOFT},
    {0},
};
