/* Operators' rules on the shapes of their inputs, as far as the file tells them. */
#include "model/rules.h"
#include "model/traits.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAX_HOPS 4

/* A rank or a size of -1 is not known. */
typedef struct known_shape {
    int rank;
    int64_t dims[MAX_RANK];
} known_shape;

typedef struct shaped_node {
    const oxp_node *node;
    bool declared; /* whether annotations, which may be stale, count */
} shaped_node;

static bool keeps_shape(const oxp_node *node)
{
    return node_is(node, "Identity") || node_is(node, "Cast") ||
           node_is(node, "DequantizeLinear") || node_is(node, "QuantizeLinear");
}

/* A branch may be written for shapes that this model never has, so there only constants count. */
static known_shape input_shape(shaped_node n, size_t slot)
{
    known_shape shape = {.rank = -1};
    const oxp_value *value = node_input(n.node, slot);
    for (int hop = 0; value && hop < MAX_HOPS; hop++) {
        const oxp_tensor *constant = value_constant(value);
        bool trusted = !n.node->graph->parent && (n.declared || value_type_is_binding(value));
        if (constant || (trusted && value->type.kind == KIND_TENSOR && value->type.rank >= 0)) {
            shape.rank = constant ? constant->rank : value->type.rank;
            for (int i = 0; i < shape.rank; i++)
                shape.dims[i] = constant ? constant->dims[i] : value->type.dims[i].size;
            /* Some exporters declare a size that they do not know as 0. */
            for (int i = 0; !constant && i < shape.rank; i++)
                shape.dims[i] = shape.dims[i] ? shape.dims[i] : -1;
            break;
        }
        value = keeps_shape(value->producer) ? node_input(value->producer, 0) : NULL;
    }
    return shape;
}

/* A negative axis counts from the end. */
static int64_t size_at(const known_shape *shape, int64_t axis)
{
    axis += axis < 0 ? shape->rank : 0;
    return axis >= 0 && axis < shape->rank ? shape->dims[axis] : -1;
}

static int64_t element_count(const known_shape *shape)
{
    int64_t count = shape->rank < 0 ? -1 : 1;
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] < 0 || !checked_mul(&count, count, shape->dims[i]))
            return -1;
    return count;
}

static bool differ(int64_t a, int64_t b)
{
    return a >= 0 && b >= 0 && a != b;
}

#define TEXT(shape) (shape_text((shape).rank, (shape).dims).text)

static oxp_status check_window_lists(const oxp_node *node, int64_t axes)
{
    static const char names[][16] = {"kernel_shape", "strides", "dilations", "output_padding",
                                     "pads"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const oxp_attr *list = node_typed_attr(node, names[i], ATTR_INTS);
        int64_t per_axis = i == COUNT_OF(names) - 1 ? 2 : 1;
        if (!list || !list->count)
            continue;
        axes = axes < 0 ? (int64_t)list->count / per_axis : axes;
        if ((int64_t)list->count != axes * per_axis)
            return invalid("%s has %zu values, but %" PRId64 " spatial axes need %" PRId64,
                           names[i], list->count, axes, axes * per_axis);
    }
    return OXP_OK;
}

static oxp_status check_pool(shaped_node n)
{
    known_shape x = input_shape(n, 0);
    if (x.rank >= 0 && x.rank < 3)
        return invalid("the input %s has no spatial axis", TEXT(x));
    return check_window_lists(n.node, x.rank < 0 ? -1 : x.rank - 2);
}

static oxp_status check_conv_channels(shaped_node n, const known_shape *x, const known_shape *w,
                                      size_t bias_slot)
{
    bool transposed = node_is(n.node, "ConvTranspose");
    int64_t group = MAX(node_int(n.node, "group", 1), 1);
    int64_t whole = size_at(w, 0), grouped = size_at(w, 1);
    if (whole >= 0 && whole % group)
        return invalid("group is %" PRId64 ", which does not divide the weight's %" PRId64
                       " %s channels",
                       group, whole, transposed ? "input" : "output");
    if (grouped >= 0 && !checked_mul(&grouped, grouped, group))
        return invalid("group is %" PRId64 ", which is too large", group);
    int64_t inputs = transposed ? whole : grouped, outputs = transposed ? grouped : whole;
    known_shape bias = input_shape(n, bias_slot);
    if (differ(element_count(&bias), outputs))
        return invalid("bias has %" PRId64 " values but the weight has %" PRId64 " output channels",
                       element_count(&bias), outputs);
    if (differ(bias.rank, 1))
        return invalid("bias has the shape %s, but must have one axis", TEXT(bias));
    if (differ(size_at(x, 1), inputs))
        return invalid("the input has %" PRId64 " channels, but the weight %s with group %" PRId64
                       " needs %" PRId64,
                       size_at(x, 1), TEXT(*w), group, inputs);
    return OXP_OK;
}

static oxp_status check_conv(shaped_node n)
{
    bool quantised = node_is(n.node, "QLinearConv");
    known_shape x = input_shape(n, 0), w = input_shape(n, quantised ? 3 : 1);
    if (w.rank >= 0 && w.rank < 3)
        return invalid("the weight %s has no spatial axis", TEXT(w));
    if (differ(x.rank, w.rank))
        return invalid("the input %s and the weight %s differ in rank", TEXT(x), TEXT(w));
    OXP_TRY(w.rank < 0 ? check_pool(n) : check_window_lists(n.node, w.rank - 2));
    const oxp_attr *kernel = node_typed_attr(n.node, "kernel_shape", ATTR_INTS);
    for (size_t i = 0; kernel && w.rank >= 0 && i < kernel->count; i++)
        if (differ(kernel->ints[i], size_at(&w, (int64_t)i + 2)))
            return invalid("kernel_shape is %s but the weight has the shape %s",
                           shape_text((int)kernel->count, kernel->ints).text, TEXT(w));
    size_t bias_slot = quantised ? 8 : node_is(n.node, "ConvInteger") ? SIZE_MAX : 2;
    return check_conv_channels(n, &x, &w, bias_slot);
}

static oxp_status check_channel_parameters(shaped_node n)
{
    if (!node_int(n.node, "spatial", 1))
        return OXP_OK;
    known_shape x = input_shape(n, 0);
    int64_t channels = x.rank == 1 ? 1 : size_at(&x, 1);
    const char *first = "the input";
    for (size_t slot = 1; slot < n.node->inputs.count; slot++) {
        known_shape parameter = input_shape(n, slot);
        int64_t count = element_count(&parameter);
        const char *name = schema_input(n.node->schema, slot)->name;
        if (differ(count, channels))
            return invalid("%s has %" PRId64 " values but %s has %" PRId64 " channels", name, count,
                           first, channels);
        if (channels < 0) {
            channels = count;
            first = name;
        }
    }
    return OXP_OK;
}

static oxp_status check_inner_sizes(const known_shape *a, int64_t a_axis, const known_shape *b,
                                    int64_t b_axis)
{
    if (!differ(size_at(a, a_axis), size_at(b, b_axis)))
        return OXP_OK;
    return invalid("A %s and B %s cannot be multiplied: the inner sizes are %" PRId64
                   " and %" PRId64,
                   TEXT(*a), TEXT(*b), size_at(a, a_axis), size_at(b, b_axis));
}

static oxp_status check_gemm(shaped_node n)
{
    known_shape a = input_shape(n, 0), b = input_shape(n, 1), c = input_shape(n, 2);
    if (differ(b.rank, 2) || (n.node->opset < 29 && differ(a.rank, 2)))
        return invalid("%s must be a matrix, but has the shape %s", differ(b.rank, 2) ? "B" : "A",
                       differ(b.rank, 2) ? TEXT(b) : TEXT(a));
    bool trans_a = node_int(n.node, "transA", 0) && a.rank != 1;
    bool trans_b = node_int(n.node, "transB", 0);
    OXP_TRY(check_inner_sizes(&a, trans_a ? -2 : -1, &b, trans_b));
    int64_t columns = size_at(&b, !trans_b);
    if (size_at(&c, -1) != 1 && differ(size_at(&c, -1), columns))
        return invalid("bias C has the shape %s but the result has %" PRId64 " columns", TEXT(c),
                       columns);
    return OXP_OK;
}

static oxp_status check_matmul(shaped_node n)
{
    known_shape a = input_shape(n, 0);
    known_shape b = input_shape(n, node_is(n.node, "QLinearMatMul") ? 3 : 1);
    if (!a.rank || !b.rank)
        return invalid("a scalar cannot be multiplied as a matrix");
    return check_inner_sizes(&a, -1, &b, b.rank == 1 ? 0 : -2);
}

static oxp_status check_broadcast(shaped_node n)
{
    if (n.node->opset < 8)
        return OXP_OK;
    known_shape a = input_shape(n, 0);
    for (size_t slot = 1; a.rank >= 0 && slot < n.node->inputs.count; slot++) {
        known_shape b = input_shape(n, slot);
        for (int64_t axis = -1; axis >= -b.rank && axis >= -a.rank; axis--)
            if (differ(size_at(&a, axis), size_at(&b, axis)) && size_at(&a, axis) != 1 &&
                size_at(&b, axis) != 1)
                return invalid("the shapes %s and %s do not broadcast", TEXT(a), TEXT(b));
    }
    return OXP_OK;
}

static oxp_status check_in_range(const char *name, int64_t axis, int rank, int past)
{
    if (rank <= 0 || (axis >= -rank && axis < rank + past))
        return OXP_OK;
    return invalid("%s holds %" PRId64 ", which is out of range for rank %d", name, axis, rank);
}

/* For operators whose `axis` or `axes` count the axes of their first input. */
static oxp_status check_axes(shaped_node n)
{
    const oxp_node *node = n.node;
    int rank = input_shape(n, 0).rank;
    bool splits_in_two =
        node_is(node, "Flatten") ||
        (node->opset < 11 &&
         (node_is(node, "Softmax") || node_is(node, "LogSoftmax") || node_is(node, "Hardmax")));
    const oxp_attr *axis = node_typed_attr(node, "axis", ATTR_INT);
    if (axis)
        OXP_TRY(check_in_range("axis", axis->ints[0], rank, splits_in_two));
    const oxp_attr *axes = node_typed_attr(node, "axes", ATTR_INTS);
    for (size_t i = 0; axes && i < axes->count; i++)
        OXP_TRY(check_in_range("axes", axes->ints[i], rank, 0));
    const op_parameter *second = schema_input(node->schema, 1);
    const oxp_tensor *listed = value_constant(node_input(node, 1));
    if (listed && str_is(str_of(second->name), "axes"))
        for (size_t i = 0; i < MIN(listed->count, MAX_RANK); i++)
            OXP_TRY(check_in_range("axes", tensor_int_at(listed, i), rank, 0));
    return OXP_OK;
}

static oxp_status check_concat(shaped_node n)
{
    OXP_TRY(check_axes(n));
    known_shape a = input_shape(n, 0);
    int64_t axis = node_int(n.node, "axis", 1);
    axis += axis < 0 ? a.rank : 0;
    /* Exporters join empty tensors of any shape, and runtimes let them. */
    for (size_t slot = 1; element_count(&a) && slot < n.node->inputs.count; slot++) {
        known_shape b = input_shape(n, slot);
        bool fits = !differ(a.rank, b.rank);
        for (int i = 0; fits && i < a.rank; i++)
            fits = i == axis || !differ(size_at(&a, i), size_at(&b, i));
        if (!fits && element_count(&b))
            return invalid("the shapes %s and %s cannot be joined along axis %" PRId64, TEXT(a),
                           TEXT(b), axis);
    }
    return OXP_OK;
}

static oxp_status check_transpose(shaped_node n)
{
    known_shape x = input_shape(n, 0);
    const oxp_attr *perm = node_typed_attr(n.node, "perm", ATTR_INTS);
    if (perm && perm->count && differ((int64_t)perm->count, x.rank))
        return invalid("perm has %zu values but the input has rank %d", perm->count, x.rank);
    return OXP_OK;
}

static oxp_status check_reshape(shaped_node n)
{
    known_shape x = input_shape(n, 0);
    const oxp_tensor *target = value_constant(node_input(n.node, 1));
    if (!target || target->count > MAX_RANK)
        return OXP_OK;
    known_shape y = {(int)target->count};
    bool inferred = false;
    for (int i = 0; i < y.rank; i++) {
        int64_t size = tensor_int_at(target, (size_t)i);
        inferred |= size < 0;
        y.dims[i] = size < 0 ? 1 : size || node_int(n.node, "allowzero", 0) ? size : size_at(&x, i);
    }
    int64_t has = element_count(&x), needs = element_count(&y);
    if (has < 0 || needs <= 0 || (inferred ? has % needs == 0 : has == needs))
        return OXP_OK;
    tensor_read(y.dims, target, 0, target->count);
    return invalid("the input %s has %" PRId64 " elements, which do not fit the shape %s", TEXT(x),
                   has, TEXT(y));
}

/* For a list with `per_axis` values for each axis of the first input. An empty one is omitted. */
static oxp_status check_per_axis(shaped_node n, size_t slot, int64_t per_axis)
{
    known_shape x = input_shape(n, 0), list = input_shape(n, slot);
    const oxp_attr *axes = node_typed_attr(n.node, "axes", ATTR_INTS);
    int64_t count = element_count(&list), rank = axes ? (int64_t)axes->count : x.rank;
    if (count <= 0 || rank < 0 || count == rank * per_axis)
        return OXP_OK;
    return invalid("%s has %" PRId64 " values, but %" PRId64 " axes need %" PRId64,
                   schema_input(n.node->schema, slot)->name, count, rank, rank * per_axis);
}

static oxp_status check_resize(shaped_node n)
{
    if (n.node->opset < 11)
        return check_per_axis(n, 1, 1);
    known_shape scales = input_shape(n, 2), sizes = input_shape(n, 3);
    if (element_count(&scales) > 0 && element_count(&sizes) > 0)
        return invalid("it has both scales and sizes, but takes only one of them");
    if ((!node_input(n.node, 2) || !element_count(&scales)) &&
        (!node_input(n.node, 3) || !element_count(&sizes)))
        return invalid("it needs either scales or sizes");
    OXP_TRY(check_per_axis(n, 2, 1));
    return check_per_axis(n, 3, 1);
}

static oxp_status check_pad(shaped_node n)
{
    return node_input(n.node, 3) ? OXP_OK : check_per_axis(n, 1, 2);
}

static oxp_status check_tile(shaped_node n)
{
    return n.node->opset < 6 ? OXP_OK : check_per_axis(n, 1, 1);
}

static const struct {
    const char *op_types;
    oxp_status (*check)(shaped_node n);
} shape_rules[] = {
    {"Conv ConvTranspose ConvInteger QLinearConv", check_conv},
    {"AveragePool MaxPool LpPool", check_pool},
    {"BatchNormalization InstanceNormalization", check_channel_parameters},
    {"Gemm", check_gemm},
    {"MatMul MatMulInteger QLinearMatMul", check_matmul},
    {"Add Sub Mul Div Pow Mod And Or Xor Equal Less Greater LessOrEqual GreaterOrEqual Max Min "
     "Sum Mean Where PRelu BitwiseAnd BitwiseOr BitwiseXor",
     check_broadcast},
    {"Softmax LogSoftmax Hardmax Flatten Gather GatherElements ScatterElements Split ArgMax "
     "ArgMin TopK LayerNormalization RMSNormalization LpNormalization Squeeze ReduceSum ReduceMean "
     "ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp "
     "ReduceSumSquare",
     check_axes},
    {"Concat", check_concat},
    {"Transpose", check_transpose},
    {"Reshape", check_reshape},
    {"Resize", check_resize},
    {"Pad", check_pad},
    {"Tile", check_tile},
};

oxp_status check_shapes(const oxp_node *node, bool declared)
{

    for (size_t i = 0; i < COUNT_OF(shape_rules); i++)
        if (node_among(node, shape_rules[i].op_types))
            return shape_rules[i].check((shaped_node){node, declared});
    return OXP_OK;
}
