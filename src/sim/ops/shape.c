/* Operators that read or change a shape and leave the elements where they are. */
#include "sim/support/leeway.h"
#include "sim/support/operands.h"
#include "sim/support/views.h"

static oxp_status identity(op_call *call)
{
    return op_forward(call, 0, op_input(call, 0));
}

static int clamped_axis(int64_t axis, int rank)
{
    int64_t from_start = axis < 0 ? axis + rank : axis;
    return (int)MIN(MAX(from_start, 0), rank);
}

static oxp_status shape(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    int start = clamped_axis(node_int(call->node, "start", 0), x->rank);
    int end = clamped_axis(node_int(call->node, "end", x->rank), x->rank);
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, DT_INT64, 1, (int64_t[]){MAX(end - start, 0)}));
    for (int axis = start; axis < end; axis++)
        y->i[axis - start] = x->dims[axis];
    return OXP_OK;
}

static oxp_status size(op_call *call)
{
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, DT_INT64, 0, NULL));
    y->i[0] = (int64_t)op_input(call, 0)->count;
    return OXP_OK;
}

static oxp_status reshape(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    int_list wanted;
    OXP_TRY(require_int_list(&wanted, call, 1, "shape"));
    if (wanted.count > MAX_RANK)
        return op_invalid("rank %zu is above the limit of %d", wanted.count, MAX_RANK);
    bool zero_copies = !node_int(call->node, "allowzero", 0);
    int rank = (int)wanted.count, inferred = -1;
    int64_t dims[MAX_RANK] = {0};
    bool possible = true;
    for (int axis = 0; axis < rank; axis++) {
        dims[axis] = wanted.items[axis];
        if (dims[axis] == -1 && inferred < 0) {
            inferred = axis;
            dims[axis] = 1;
        } else if (dims[axis] == 0 && zero_copies) {
            dims[axis] = axis < x->rank ? x->dims[axis] : -1;
        }
        possible &= dims[axis] >= 0;
    }
    size_t count = 0;
    if (possible)
        OXP_TRY(shape_count(&count, rank, dims));
    if (inferred >= 0 && count > 0) {
        dims[inferred] = (int64_t)(x->count / count);
        count *= dims[inferred];
    } else if (inferred >= 0) {
        possible = false;
    }
    if (!possible || count != x->count)
        return op_invalid("shape %s cannot become %s", SHAPE_OF(x),
                          shape_text(rank, wanted.items).text);
    return output_reshaped(call, 0, x, rank, dims);
}

static oxp_status flatten(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    int axis = x->rank;
    if (node_int(call->node, "axis", 1) != x->rank)
        OXP_TRY(op_axis(&axis, call, "axis", 1, x->rank));
    int64_t dims[] = {(int64_t)shape_span(x, 0, axis), (int64_t)shape_span(x, axis, x->rank)};
    return output_reshaped(call, 0, x, 2, dims);
}

static oxp_status squeeze(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    int_list listed;
    axis_set axes;
    OXP_TRY(op_int_list(&listed, call, 1, "axes"));
    OXP_TRY(axis_set_of(&axes, listed, x->rank));
    int rank = 0;
    int64_t dims[MAX_RANK] = {0};
    for (int axis = 0; axis < x->rank; axis++) {
        if (axis_in(axes, axis) && x->dims[axis] != 1)
            return op_invalid("axis %d of shape %s cannot be squeezed", axis, SHAPE_OF(x));
        if (listed.count ? !axis_in(axes, axis) : x->dims[axis] != 1)
            dims[rank++] = x->dims[axis];
    }
    if (listed.given && listed.count == 0 && rank < x->rank)
        allow_other_shape(call, 0, "an empty list of axes may mean all of them or none");
    return output_reshaped(call, 0, x, rank, dims);
}

static oxp_status unsqueeze(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    int_list listed;
    OXP_TRY(require_int_list(&listed, call, 1, "axes"));
    if (listed.count > (size_t)(MAX_RANK - x->rank))
        return op_invalid("rank %zu is above the limit of %d", x->rank + listed.count, MAX_RANK);
    int rank = x->rank + (int)listed.count;
    axis_set axes;
    OXP_TRY(axis_set_of(&axes, listed, rank));
    if ((size_t)__builtin_popcountll(axes) != listed.count)
        return op_invalid("an axis is listed twice");
    int64_t dims[MAX_RANK] = {0};
    for (int axis = 0, from = 0; axis < rank; axis++)
        dims[axis] = axis_in(axes, axis) ? 1 : x->dims[from++];
    return output_reshaped(call, 0, x, rank, dims);
}

const op_def shape_ops[] = {
    {"Flatten", flatten, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, OP_INPUT(0),
     .on_device = OP_INPUT(0)},
    {"Identity", identity, ROUNDING_EXACT, OP_STRINGS | OP_CONTAINERS | OP_DEVICE_BOOLS,
     OP_INPUT(0), .on_device = OP_INPUT(0)},
    {"Reshape", reshape, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, OP_INPUT(0),
     .on_device = OP_INPUT(0)},
    {"Shape", shape, ROUNDING_EXACT, OP_STRINGS, OP_INPUT(0), .unread = OP_INPUT(0)},
    {"Size", size, ROUNDING_EXACT, OP_STRINGS, OP_INPUT(0), .unread = OP_INPUT(0)},
    {"Squeeze", squeeze, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, OP_INPUT(0),
     .on_device = OP_INPUT(0)},
    {"Unsqueeze", unsqueeze, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, OP_INPUT(0),
     .on_device = OP_INPUT(0)},
    {0},
};
