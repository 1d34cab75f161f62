/* Operators that the standard had on trial until opset 10, and that ONNX Runtime still runs. */
#include "sim/support/activation.h"
#include "sim/support/linear.h"
#include "sim/support/netop.h"
#include "sim/support/views.h"

#include <math.h>

static oxp_status map_named(op_call *call, const char *name, double alpha, double beta)
{
    OXP_TRY(check_signature(call, (signature){"F", 1}));
    unary f;
    if (!activation_find(&f, str_of(name)))
        return op_unsupported("no activation %s", name);
    f.alpha = alpha;
    f.beta = beta;
    return map_unary(call, &f);
}

static oxp_status affine(op_call *call)
{
    const oxp_node *node = call->node;
    return map_named(call, "Affine", node_float(node, "alpha", 1), node_float(node, "beta", 0));
}

static oxp_status scale(op_call *call)
{
    return map_named(call, "Affine", node_float(call->node, "scale", 1), -0.0);
}

static oxp_status scaled_tanh(op_call *call)
{
    const oxp_node *node = call->node;
    if (!node_attr(node, "alpha") || !node_attr(node, "beta"))
        return op_invalid("alpha and beta must be given");
    return map_named(call, "ScaledTanh", node_float(node, "alpha", 1), node_float(node, "beta", 1));
}

static oxp_status image_input(const oxp_tensor **out, const op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"F", 1}));
    *out = op_input(call, 0);
    return CHECK_SHAPE(*out, "the input", -1, -1, -1, -1);
}

static oxp_status image_scaler(op_call *call)
{
    const oxp_tensor *x;
    OXP_TRY(image_input(&x, call));
    const oxp_attr *biases = node_typed_attr(call->node, "bias", ATTR_FLOATS);
    size_t channels = (size_t)x->dims[1], plane = shape_span(x, 2, 4);
    size_t count = biases ? biases->count : 0;
    if (count && count != channels)
        return op_invalid("bias has %zu values, but there are %zu channels", count, channels);
    double factor = node_float(call->node, "scale", 1);
    sums y = {0, x->type};
    OXP_TRY(sums_make(&y, call, x->rank, x->dims));
    for (size_t i = 0; i < x->count; i++) {
        double term = factor * x->f[i], bias = count ? biases->floats[i / plane % channels] : 0;
        y.values->f[i] = term + bias;
        if (y.scale)
            y.scale[i] = fabs(term) + fabs(bias);
    }
    return OXP_OK;
}

/* `border` is left, top, right and bottom. `scale`, if given, is the result's height and width. */
static oxp_status crop(op_call *call)
{
    const oxp_tensor *x;
    int_list border, sizes;
    OXP_TRY(image_input(&x, call));
    OXP_TRY(op_int_list(&border, call, SIZE_MAX, "border"));
    OXP_TRY(op_int_list(&sizes, call, SIZE_MAX, "scale"));
    if (border.count != 4 || (sizes.count != 0 && sizes.count != 2))
        return op_invalid("border needs 4 values, and scale 2 or none");

    int64_t dims[4] = {x->dims[0], x->dims[1]}, starts[4] = {0};
    for (int axis = 2; axis < 4; axis++) {
        int64_t length = x->dims[axis];
        int64_t before = starts[axis] = border.items[3 - axis], after = border.items[5 - axis];
        if (before < 0 || after < 0 || before > length || after > length - before)
            return op_invalid("border does not fit an input of shape %s", SHAPE_OF(x));
        dims[axis] = sizes.count ? sizes.items[axis - 2] : length - before - after;
        if (dims[axis] < 0 || dims[axis] > length - before)
            return op_invalid("scale does not fit an input of shape %s", SHAPE_OF(x));
    }
    walk w;
    OXP_TRY(walk_over(&w, 4, dims));
    dense_strides(w.strides[0], 4, x->dims);
    w.origin[0] = starts[2] * w.strides[0][2] + starts[3] * w.strides[0][3];
    return output_walked(call, 0, x, &w, 4, dims);
}

const op_def experimental_ops[] = {
    {"Affine", affine, ROUNDING_SCALED, OP_IN_PLACE},
    {"Crop", crop, ROUNDING_EXACT},
    {"ImageScaler", image_scaler, ROUNDING_SCALED},
    {"Scale", scale, ROUNDING_SCALED, OP_IN_PLACE},
    {"ScaledTanh", scaled_tanh, ROUNDING_SCALED, OP_IN_PLACE},
    {0},
};
