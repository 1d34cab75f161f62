#include "sim/support/sliding.h"

#include <inttypes.h>

/* With every size below this, sums of a few of them cannot overflow. */
#define LARGEST ((int64_t)MAX_ELEMENTS)

typedef enum padding {
    PAD_EXPLICIT,
    PAD_VALID,
    PAD_SAME_UPPER,
    PAD_SAME_LOWER
} padding;

static oxp_status read_padding(padding *out, const op_call *call)
{
    static const char *const names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"};
    str given = node_string(call->node, "auto_pad", "NOTSET");
    for (*out = PAD_EXPLICIT; *out < COUNT_OF(names); ++*out)
        if (given.size == 0 || str_is(given, names[*out]))
            return OXP_OK;
    return op_invalid("auto_pad is \"%.*s\", but must be NOTSET, VALID, SAME_UPPER or SAME_LOWER",
                      STR_ARG(given));
}

/* Fills `out` with the attribute's values, or with `least` when it is absent or empty. */
static oxp_status read_sizes(int64_t *out, const op_call *call, const char *name, int count,
                             int64_t least)
{
    const oxp_attr *attr = node_typed_attr(call->node, name, ATTR_INTS);
    bool given = attr && attr->count > 0;
    if (given && attr->count != (size_t)count)
        return op_invalid("%s has %zu values, but the input's rank calls for %d", name, attr->count,
                          count);
    for (int i = 0; i < count; i++) {
        out[i] = given ? attr->ints[i] : least;
        if (out[i] < least || out[i] > LARGEST)
            return op_invalid("%s holds %" PRId64 ", which is too %s", name, out[i],
                              out[i] < least ? "small" : "large");
    }
    return OXP_OK;
}

static bool has_sizes(const op_call *call, const char *name)
{
    const oxp_attr *attr = node_typed_attr(call->node, name, ATTR_INTS);
    return attr && attr->count > 0;
}

static int64_t window_extent(const sliding_axis *axis)
{
    return (axis->kernel - 1) * axis->dilation + 1;
}

static oxp_status require_spatial_axes(const oxp_tensor *x)
{
    if (x->rank < 3)
        return op_invalid("its input has the shape %s, but needs batch, channel and spatial axes",
                          SHAPE_OF(x));
    return OXP_OK;
}

static oxp_status read_axes(sliding *s, const op_call *call, const oxp_tensor *x,
                            const int64_t *kernel, padding mode)
{
    OXP_TRY(require_spatial_axes(x));
    int rank = s->rank = x->rank - 2;
    int64_t shape[MAX_RANK], strides[MAX_RANK], dilations[MAX_RANK], pads[2 * MAX_RANK] = {0};
    bool has_shape = has_sizes(call, "kernel_shape");
    if (!kernel && !has_shape)
        return op_invalid("it needs the attribute kernel_shape");
    OXP_TRY(read_sizes(shape, call, "kernel_shape", rank, 1));
    OXP_TRY(read_sizes(strides, call, "strides", rank, 1));
    OXP_TRY(read_sizes(dilations, call, "dilations", rank, 1));
    if (mode == PAD_EXPLICIT)
        OXP_TRY(read_sizes(pads, call, "pads", 2 * rank, 0));
    for (int d = 0; d < rank; d++) {
        int64_t size = kernel ? kernel[d] : shape[d], reach;
        if (has_shape && size != shape[d])
            return op_invalid("kernel_shape is %s, but the weight's kernel is %s",
                              shape_text(rank, shape).text, shape_text(rank, kernel).text);
        if (size < 1)
            return op_invalid("the weight's kernel is empty");
        if (!checked_mul(&reach, size - 1, dilations[d]) || reach > LARGEST)
            return op_invalid("the dilated kernel is too large");
        s->axes[d] = (sliding_axis){.kernel = size,
                                    .stride = strides[d],
                                    .dilation = dilations[d],
                                    .pad_begin = pads[d],
                                    .pad_end = pads[rank + d]};
    }
    return OXP_OK;
}

static oxp_status count_elements(sliding *s)
{
    int64_t input[MAX_RANK], output[MAX_RANK], kernel[MAX_RANK];
    for (int d = 0; d < s->rank; d++) {
        input[d] = s->axes[d].input;
        output[d] = s->axes[d].output;
        kernel[d] = s->axes[d].kernel;
    }
    OXP_TRY(shape_count(&s->input_count, s->rank, input));
    OXP_TRY(shape_count(&s->output_count, s->rank, output));
    return shape_count(&s->kernel_count, s->rank, kernel);
}

/* The formula can come out negative, when the stride outruns the kernel. Nothing is cut off then.
 */
static void split_padding(sliding_axis *axis, int64_t total, bool more_at_end)
{
    axis->pad_begin = total <= 0 ? 0 : more_at_end ? total / 2 : total - total / 2;
    axis->pad_end = total - axis->pad_begin;
}

static int64_t divide_down(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static void count_windows(sliding_axis *axis, padding mode, bool ceil_mode)
{
    int64_t stride = axis->stride;
    if (mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER) {
        axis->output = (axis->input + stride - 1) / stride;
        int64_t total = (axis->output - 1) * stride + window_extent(axis) - axis->input;
        split_padding(axis, MAX(total, 0), mode == PAD_SAME_UPPER);
        return;
    }
    /* The specification's two formulas for VALID give the same size, so ceil_mode has no say. */
    ceil_mode &= mode == PAD_EXPLICIT;
    int64_t room = axis->input + axis->pad_begin + axis->pad_end - window_extent(axis);
    axis->output = divide_down(ceil_mode ? room + stride - 1 : room, stride) + 1;
    if (ceil_mode && axis->output > 0 &&
        (axis->output - 1) * stride >= axis->input + axis->pad_begin)
        axis->output--;
}

oxp_status op_sliding(sliding *out, op_call *call, const oxp_tensor *x, const int64_t *kernel)
{
    padding mode;
    OXP_TRY(read_padding(&mode, call));
    OXP_TRY(read_axes(out, call, x, kernel, mode));
    for (int d = 0; d < out->rank; d++) {
        sliding_axis *axis = &out->axes[d];
        axis->input = x->dims[d + 2];
        count_windows(axis, mode, node_int(call->node, "ceil_mode", 0) != 0);
        if (axis->output < 0)
            return op_invalid("the window spans %" PRId64 " along axis %d, where the padded input"
                              " has only %" PRId64,
                              window_extent(axis), d + 2,
                              axis->input + axis->pad_begin + axis->pad_end);
    }
    return count_elements(out);
}

/* Some exporters put the batch and the channels before the spatial sizes. */
static oxp_status read_output_shape(int64_t *out, const op_call *call, int rank)
{
    const oxp_attr *attr = node_typed_attr(call->node, "output_shape", ATTR_INTS);
    int leading = attr && attr->count == (size_t)rank + 2 ? 2 : 0;
    int64_t sizes[MAX_RANK];
    OXP_TRY(read_sizes(sizes, call, "output_shape", leading + rank, 0));
    for (int d = 0; d < rank; d++)
        out[d] = sizes[leading + d];
    return OXP_OK;
}

oxp_status op_sliding_transposed(sliding *out, op_call *call, const oxp_tensor *x,
                                 const int64_t *kernel)
{
    padding mode;
    int64_t extra[MAX_RANK], wanted[MAX_RANK];
    OXP_TRY(read_padding(&mode, call));
    OXP_TRY(read_axes(out, call, x, kernel, mode));
    OXP_TRY(read_sizes(extra, call, "output_padding", out->rank, 0));
    OXP_TRY(read_output_shape(wanted, call, out->rank));
    bool shaped = has_sizes(call, "output_shape");
    for (int d = 0; d < out->rank; d++) {
        sliding_axis *axis = &out->axes[d];
        int64_t stretched;
        axis->output = x->dims[d + 2];
        if (!checked_mul(&stretched, axis->output, axis->stride) || stretched > LARGEST)
            return op_invalid("its output is too large");
        int64_t full = stretched - axis->stride + extra[d] + window_extent(axis);
        if (shaped || mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER)
            split_padding(axis, full - (shaped ? wanted[d] : stretched), mode == PAD_SAME_UPPER);
        axis->input = full - axis->pad_begin - axis->pad_end;
        if (axis->input < 0)
            return op_invalid("the pads leave an output size of %" PRId64 " along axis %d",
                              axis->input, d + 2);
    }
    return count_elements(out);
}

int sliding_output_dims(int64_t dims[MAX_RANK], const sliding *s, int64_t batch, int64_t channels)
{
    dims[0] = batch;
    dims[1] = channels;
    for (int d = 0; d < s->rank; d++)
        dims[d + 2] = s->axes[d].output;
    return s->rank + 2;
}

size_t sliding_grain(const sliding *s)
{
    return 1 + 8192 / (1 + MAX(s->input_count, s->output_count));
}

oxp_status op_global_dims(int64_t dims[MAX_RANK], const oxp_tensor *x)
{
    if (x->rank != 2)
        OXP_TRY(require_spatial_axes(x));
    for (int d = 0; d < x->rank; d++)
        dims[d] = d < 2 ? x->dims[d] : 1;
    return OXP_OK;
}

void sliding_add_channels(sliding *s, int64_t channels)
{
    s->axes[s->rank++] =
        (sliding_axis){channels, channels, .kernel = 1, .stride = 1, .dilation = 1};
    s->input_count *= (size_t)channels;
    s->output_count *= (size_t)channels;
}
