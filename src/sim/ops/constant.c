/* Operators that make a tensor from attributes and sizes. */
#include "sim/support/leeway.h"
#include "sim/support/operands.h"
#include <math.h>
#include <string.h>

static const oxp_tensor *tensor_attribute(const oxp_node *node, const char *name, attr_type type)
{
    const oxp_attr *attr = node_typed_attr(node, name, type);
    return attr && attr->count ? attr->tensors[0] : NULL;
}

static oxp_status constant(op_call *call)
{
    const oxp_tensor *value = tensor_attribute(call->node, "value", ATTR_TENSOR);
    if (!value)
        value = tensor_attribute(call->node, "sparse_value", ATTR_SPARSE_TENSOR);
    if (value)
        return op_forward(call, 0, value);

    static const struct {
        const char *name;
        attr_type attribute;
        dtype type;
        int rank;
    } forms[] = {
        {"value_float", ATTR_FLOAT, DT_FLOAT32, 0},  {"value_floats", ATTR_FLOATS, DT_FLOAT32, 1},
        {"value_int", ATTR_INT, DT_INT64, 0},        {"value_ints", ATTR_INTS, DT_INT64, 1},
        {"value_string", ATTR_STRING, DT_STRING, 0}, {"value_strings", ATTR_STRINGS, DT_STRING, 1},
    };
    for (size_t k = 0; k < COUNT_OF(forms); k++) {
        const oxp_attr *attr = node_typed_attr(call->node, forms[k].name, forms[k].attribute);
        if (!attr || (forms[k].rank == 0 && attr->count == 0))
            continue;
        oxp_tensor *y;
        OXP_TRY(op_output(&y, call, 0, forms[k].type, forms[k].rank,
                          (int64_t[]){(int64_t)attr->count}));
        if (y->count)
            memcpy(y->data, attr->ints, y->count * dtype_wide_size(y->type));
        return OXP_OK;
    }
    return op_invalid("it has no value attribute");
}

static oxp_status constant_of_shape(op_call *call)
{
    int_list dims;
    OXP_TRY(require_int_list(&dims, call, 0, NULL));
    if (dims.count > MAX_RANK)
        return op_invalid("rank %zu is above the limit of %d", dims.count, MAX_RANK);
    const oxp_tensor *value;
    OXP_TRY(op_widen(&value, call, tensor_attribute(call->node, "value", ATTR_TENSOR)));
    if (value && value->count != 1)
        return op_invalid("value has shape %s, but must have one element", SHAPE_OF(value));
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, value ? value->type : DT_FLOAT32, (int)dims.count, dims.items));
    fill_elements(y->data, value ? value->data : NULL, dtype_wide_size(y->type), y->count);
    return OXP_OK;
}

static oxp_status eye_like(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    if (x->rank != 2)
        return op_invalid("the input has shape %s, but must be a matrix", SHAPE_OF(x));
    dtype type = dtype_from_number(node_int(call->node, "dtype", x->type));
    if ((!dtype_is_float(type) && !dtype_is_integer(type)) || type == DT_FLOAT8E8M0)
        return op_invalid("dtype must be a type of numbers that has a zero");
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, type, 2, x->dims));
    fill_elements(y->data, NULL, sizeof(double), y->count);
    int64_t diagonal = node_int(call->node, "k", 0), width = x->dims[1];
    for (int64_t row = 0; y->count && row < x->dims[0]; row++) {
        if (diagonal < -row || diagonal >= width - row)
            continue;
        if (dtype_is_float(type))
            y->f[row * width + row + diagonal] = 1;
        else
            y->i[row * width + row + diagonal] = 1;
    }
    return OXP_OK;
}

static oxp_status integer_range(op_call *call, dtype type, int64_t start, int64_t limit,
                                int64_t delta)
{
    if (delta == 0)
        return op_invalid("delta is 0");
    bool up = delta > 0;
    uint64_t span = up ? (uint64_t)limit - start : (uint64_t)start - limit;
    uint64_t pace = up ? (uint64_t)delta : 0 - (uint64_t)delta;
    uint64_t count = (up ? start < limit : start > limit) ? (span - 1) / pace + 1 : 0;
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, type, 1, (int64_t[]){(int64_t)MIN(count, INT64_MAX)}));
    for (uint64_t i = 0; i < count; i++)
        y->i[i] = (int64_t)((uint64_t)start + i * (uint64_t)delta);
    return OXP_OK;
}

static oxp_status floating_range(op_call *call, dtype type, double start, double limit,
                                 double delta)
{
    dtype stash = dtype_from_number(node_int(call->node, "stash_type", DT_FLOAT32));
    dtype arithmetic = dtype_bits(type) == 16 && dtype_is_float(stash) ? stash : type;
    double span = dtype_round(arithmetic, limit - start);
    double count = ceil(dtype_round(arithmetic, span / delta));
    if (delta == 0 || isnan(count))
        return op_invalid("start %g, limit %g and delta %g make no range", start, limit, delta);
    count = MAX(count, 0);
    oxp_tensor *y;
    double *scale;
    OXP_TRY(op_output(&y, call, 0, type, 1, (int64_t[]){double_to_int(count)}));
    OXP_TRY(op_scale(&scale, call, 0));
    if (count != fmax(ceil(span / delta), 0) || count != fmax(ceil((limit - start) / delta), 0))
        allow_other_shape(call, 0, "the number of elements hangs on a rounding");
    bool whole = start == trunc(start) && delta == trunc(delta) &&
                 MAX(fabs(start), fabs(limit)) * dtype_roundoff(arithmetic) < 0.5;
    for (size_t i = 0; i < y->count; i++) {
        double offset = i ? (double)i * delta : 0;
        y->f[i] = start + offset;
        /* The operator's own function adds delta again and again, which rounds but for integers. */
        if (scale)
            scale[i] = whole ? 0 : (fabs(start) + fabs(offset)) * sqrt((double)i);
    }
    return OXP_OK;
}

static oxp_status range(op_call *call)
{
    OXP_TRY(require_uniform_inputs(call));
    const oxp_tensor *start = op_input(call, 0), *limit = op_input(call, 1);
    const oxp_tensor *delta = op_input(call, 2);
    if (start->count != 1 || limit->count != 1 || delta->count != 1)
        return op_invalid("start, limit and delta must be scalars");
    if (dtype_is_float(start->type))
        return floating_range(call, start->type, start->f[0], limit->f[0], delta->f[0]);
    return integer_range(call, start->type, start->i[0], limit->i[0], delta->i[0]);
}

const op_def constant_ops[] = {
    {"Constant", constant, ROUNDING_EXACT},
    {"ConstantOfShape", constant_of_shape, ROUNDING_EXACT},
    {"EyeLike", eye_like, ROUNDING_EXACT, .unwidened = OP_INPUT(0)},
    {"Range", range, ROUNDING_SCALED},
    {0},
};
