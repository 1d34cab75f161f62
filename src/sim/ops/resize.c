/* Resize and Upsample: from their inputs and attributes to a resampling. */
#include "sim/support/leeway.h"
#include "sim/support/netop.h"
#include "sim/support/resample.h"

#include <math.h>

/* Each lines up with its enum. */
static const char *const filters[] = {"nearest", "linear", "cubic", NULL};
static const char *const mappings[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
static const char *const nearest_rules[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", NULL};
enum {
    STRETCH,
    NOT_LARGER,
    NOT_SMALLER
};
static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};

/* The axes that scales, sizes and the region refer to. */
typedef struct axis_list {
    int items[MAX_RANK];
    size_t count;
} axis_list;

static axis_list axes_from(int first, int rank)
{
    axis_list axes = {0};
    for (int d = first; d < rank; d++)
        axes.items[axes.count++] = d;
    return axes;
}

static oxp_status read_axes(axis_list *axes, const op_call *call, int rank)
{
    const oxp_attr *given = node_typed_attr(call->node, "axes", ATTR_INTS);
    if (!given || given->count == 0) {
        *axes = axes_from(0, rank);
        return OXP_OK;
    }
    bool seen[MAX_RANK] = {0};
    *axes = (axis_list){0};
    for (size_t k = 0; k < given->count; k++) {
        int axis;
        OXP_TRY(op_resolve_axis(&axis, given->ints[k], rank));
        if (seen[axis])
            return op_invalid("axes names axis %d twice", axis);
        seen[axis] = true;
        axes->items[axes->count++] = axis;
    }
    return OXP_OK;
}

static void keep_sizes(resampling *how, const oxp_tensor *x)
{
    for (int d = 0; d < x->rank; d++)
        how->axes[d] = (resample_axis){x->dims[d], x->dims[d], 1, 1, 0, 1};
}

/* Opset 11 has no optional scales or region, and passes an empty tensor for one. */
static const oxp_tensor *filled_input(const op_call *call, size_t slot)
{
    const oxp_tensor *t = op_input(call, slot);
    return t && t->count ? t : NULL;
}

static oxp_status read_region(resampling *how, const oxp_tensor *roi, const axis_list *axes)
{
    if (!roi || roi->count != 2 * axes->count)
        return op_invalid("tf_crop_and_resize needs a roi of %zu values", 2 * axes->count);
    for (size_t k = 0; k < axes->count; k++) {
        resample_axis *axis = &how->axes[axes->items[k]];
        axis->start = tensor_double_at(roi, k);
        axis->end = tensor_double_at(roi, axes->count + k);
        if (!isfinite(as_float32(fabs(axis->start) + fabs(axis->end))))
            return op_invalid("roi runs from %g to %g", axis->start, axis->end);
    }
    return OXP_OK;
}

/* The product is a float32, as the scale is: 10 * 0.7 is 7. */
static double scaled_length(double length, double scale)
{
    double product = length * scale;
    return floor(product < 0x1p24 ? as_float32(product) : product);
}

static oxp_status apply_scales(resampling *how, op_call *call, const double *scales, size_t count,
                               const axis_list *axes)
{
    if (count != axes->count)
        return op_invalid("there are %zu scales for %zu axes", count, axes->count);
    how->float_scales = true;
    for (size_t k = 0; k < count; k++) {
        resample_axis *axis = &how->axes[axes->items[k]];
        double from = (double)axis->from;
        double length = scaled_length(from * (axis->end - axis->start), scales[k]);
        if (!(scales[k] > 0 && length >= 0 && length <= (double)MAX_ELEMENTS))
            return op_invalid("the scale %g gives axis %d no usable length", scales[k],
                              axes->items[k]);
        if (length != scaled_length(from, scales[k]))
            allow_other_shape(call, 0,
                              "the specification's text counts roi in the output's size, "
                              "and its shape inference does not");
        axis->to = (int64_t)length;
        axis->numerator = scales[k];
    }
    return OXP_OK;
}

static oxp_status apply_scale_input(resampling *how, op_call *call, const oxp_tensor *scales,
                                    const axis_list *axes)
{
    double values[MAX_RANK];
    tensor_read_doubles(values, scales, 0, MIN(scales->count, MAX_RANK));
    return apply_scales(how, call, values, scales->count, axes);
}

static oxp_status apply_sizes(resampling *how, const oxp_tensor *sizes, const axis_list *axes,
                              int policy)
{
    if (sizes->count != axes->count)
        return op_invalid("there are %zu sizes for %zu axes", sizes->count, axes->count);
    resample_axis common = {0};
    for (size_t k = 0; k < axes->count; k++) {
        resample_axis *axis = &how->axes[axes->items[k]];
        axis->to = tensor_int_at(sizes, k);
        if (axis->to < 0 || axis->to > (int64_t)MAX_ELEMENTS)
            return op_invalid("sizes holds %lld", (long long)axis->to);
        if (axis->from == 0)
            continue;
        axis->numerator = (double)axis->to;
        axis->denominator = (double)axis->from;
        double larger = axis->numerator * common.denominator - common.numerator * axis->denominator;
        if (common.from == 0 || (policy == NOT_LARGER ? larger < 0 : larger > 0))
            common = *axis;
    }
    for (size_t k = 0; policy != STRETCH && common.from && k < axes->count; k++) {
        resample_axis *axis = &how->axes[axes->items[k]];
        axis->numerator = common.numerator;
        axis->denominator = common.denominator;
        double length = (double)axis->from * common.numerator / common.denominator;
        axis->to = double_to_int(floor(length + 0.5));
    }
    return OXP_OK;
}

/* Upsample, and Resize at opset 10. Vendors' converters keep Upsample at any opset, give it sizes
 * for scales, and spell PyTorch's half-pixel interpolation "bilinear". */
static oxp_status upsample(op_call *call)
{
    static const char *const modes[] = {"nearest", "linear", "bilinear", "trilinear", NULL};
    const oxp_tensor *x = op_input(call, 0);
    const oxp_tensor *factors = filled_input(call, 1);
    const oxp_attr *scales = node_typed_attr(call->node, "scales", ATTR_FLOATS);
    const oxp_attr *height = node_typed_attr(call->node, "height_scale", ATTR_FLOAT);
    for (size_t slot = 2; slot < call->input_count; slot++) {
        if (factors && filled_input(call, slot))
            return op_invalid("it has more than one input that gives scales or sizes");
        factors = factors ? factors : filled_input(call, slot);
    }
    int mode;
    OXP_TRY(attribute_choice(&mode, call, "mode", modes));
    resampling how = {mode ? FILTER_LINEAR : FILTER_NEAREST, MAPPING_ASYMMETRIC,
                      NEAREST_UNSPECIFIED};
    if (mode > 1 && !height)
        how.mapping = MAPPING_HALF_PIXEL;
    if (mode && node_int(call->node, "align_corners", 0))
        how.mapping = MAPPING_ALIGN_CORNERS;
    keep_sizes(&how, x);

    size_t count = factors ? factors->count : scales ? scales->count : 2;
    axis_list axes = axes_from(count + 2 == (size_t)x->rank ? 2 : 0, x->rank);
    if (factors && dtype_is_integer(factors->type)) {
        how.nearest = NEAREST_FLOOR;
        OXP_TRY(apply_sizes(&how, factors, &axes, STRETCH));
    } else if (factors) {
        OXP_TRY(apply_scale_input(&how, call, factors, &axes));
    } else if (scales) {
        OXP_TRY(apply_scales(&how, call, scales->floats, count, &axes));
    } else if (height) {
        double both[] = {node_float(call->node, "height_scale", 1),
                         node_float(call->node, "width_scale", 1)};
        OXP_TRY(apply_scales(&how, call, both, 2, &axes));
    } else {
        return op_invalid("it has no scales, as an input or as an attribute");
    }
    return resample(call, x, &how);
}

static oxp_status resize(op_call *call)
{
    if (call->opset < 11)
        return upsample(call);
    const oxp_tensor *x = op_input(call, 0);
    const oxp_tensor *scales = filled_input(call, 2);
    const oxp_tensor *sizes = filled_input(call, 3);
    if (!scales == !sizes)
        return op_invalid("it needs either scales or sizes, and has %s",
                          sizes ? "both" : "neither");

    int filter, mapping, nearest, policy;
    OXP_TRY(attribute_choice(&filter, call, "mode", filters));
    OXP_TRY(attribute_choice(&mapping, call, "coordinate_transformation_mode", mappings));
    OXP_TRY(attribute_choice(&nearest, call, "nearest_mode", nearest_rules));
    OXP_TRY(attribute_choice(&policy, call, "keep_aspect_ratio_policy", policies));
    resampling how = {
        .filter = filter,
        .mapping = mapping,
        .nearest = nearest,
        .antialias = node_int(call->node, "antialias", 0) != 0,
        .exclude_outside = node_int(call->node, "exclude_outside", 0) != 0,
        .cubic_a = node_float(call->node, "cubic_coeff_a", -0.75),
        .extrapolation = node_float(call->node, "extrapolation_value", 0),
    };
    keep_sizes(&how, x);

    axis_list axes;
    OXP_TRY(read_axes(&axes, call, x->rank));
    if (how.mapping == MAPPING_TF_CROP_AND_RESIZE)
        OXP_TRY(read_region(&how, op_input(call, 1), &axes));
    OXP_TRY(sizes ? apply_sizes(&how, sizes, &axes, policy)
                  : apply_scale_input(&how, call, scales, &axes));
    return resample(call, x, &how);
}

const op_def resize_ops[] = {
    {"Resize", resize, ROUNDING_SCALED, OP_STRINGS, .required = 1},
    {"Upsample", upsample, ROUNDING_SCALED, OP_STRINGS, .required = 1},
    {0},
};
