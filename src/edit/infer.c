/* The shapes that follow at once from the inputs' and the weights', which spares most convolutional
 * networks a run. A rule answers only where nothing is in doubt; a run finds the rest, and shows
 * what is wrong with shapes that do not fit. */
#include "edit/editor.h"

#include "model/schema.h"
#include "model/traits.h"
#include <stdio.h>
#include <string.h>

#define MOST_OPERANDS 5

/* Each size is a number or an input's symbol. */
typedef struct shape {
    dtype type;
    int rank;
    type_dim dims[MAX_RANK];
} shape;

/* `y` starts as the first input. */
typedef bool (*shape_rule)(shape *y, const oxp_node *node, const shape *inputs);

static bool same_dim(type_dim a, type_dim b)
{
    return a.size == b.size && (a.size >= 0 || str_equal(a.symbol, b.symbol));
}

static bool unchanged(shape *y, const oxp_node *node, const shape *inputs)
{
    (void)y, (void)node, (void)inputs;
    return true;
}

static bool broadcast_with(shape *y, const shape *other)
{
    shape longer = y->rank >= other->rank ? *y : *other;
    const shape *shorter = y->rank >= other->rank ? other : y;
    for (int i = 1; i <= shorter->rank; i++) {
        type_dim *a = &longer.dims[longer.rank - i], b = shorter->dims[shorter->rank - i];
        if (a->size == 1)
            *a = b;
        else if (b.size != 1 && !same_dim(*a, b))
            return false;
    }
    longer.type = y->type;
    *y = longer;
    return true;
}

static bool elementwise(shape *y, const oxp_node *node, const shape *inputs)
{
    bool fits = node->opset >= 8;
    for (size_t i = 1; fits && i < node->inputs.count; i++)
        fits = inputs[i].type == y->type && broadcast_with(y, &inputs[i]);
    return fits;
}

static bool per_channel(shape *y, const oxp_node *node, const shape *inputs)
{
    bool fits = y->rank >= 2;
    for (size_t i = 1; fits && i < node->inputs.count; i++)
        fits = inputs[i].rank == 1 && same_dim(inputs[i].dims[0], y->dims[1]);
    return fits && inputs[1].type == y->type;
}

/* -1 for a list of the wrong length or a number out of all proportion. */
static int64_t listed(const oxp_node *node, const char *name, int count, int at, int64_t fallback)
{
    const oxp_attr *list = node_typed_attr(node, name, ATTR_INTS);
    if (!list)
        return fallback;
    return list->count == (size_t)count && list->ints[at] <= INT32_MAX ? list->ints[at] : -1;
}

/* Runtimes have differed over auto_pad and ceil_mode, so those are left to a run. */
static bool slide(shape *y, const oxp_node *node, const shape *weight)
{
    int axes = y->rank - 2;
    if (axes < 1 || node_int(node, "ceil_mode", 0) ||
        !str_is(node_string(node, "auto_pad", "NOTSET"), "NOTSET"))
        return false;
    for (int i = 0; i < axes; i++) {
        int64_t own = weight ? weight->dims[2 + i].size : -1, size = y->dims[2 + i].size;
        int64_t kernel = listed(node, "kernel_shape", axes, i, own);
        int64_t stride = listed(node, "strides", axes, i, 1);
        int64_t dilation = listed(node, "dilations", axes, i, 1);
        int64_t before = listed(node, "pads", 2 * axes, i, 0);
        int64_t after = listed(node, "pads", 2 * axes, axes + i, 0);
        if (size < 1 || kernel < 1 || kernel > INT32_MAX || (weight && kernel != own) ||
            stride < 1 || dilation < 1 || before < 0 || after < 0)
            return false;
        int64_t room = size + before + after - ((kernel - 1) * dilation + 1);
        if (room < 0)
            return false;
        y->dims[2 + i].size = room / stride + 1;
    }
    return true;
}

static bool pool(shape *y, const oxp_node *node, const shape *inputs)
{
    (void)inputs;
    return slide(y, node, NULL);
}

static bool conv(shape *y, const oxp_node *node, const shape *inputs)
{
    const shape *w = &inputs[1];
    int64_t channels;
    if (w->rank != y->rank || w->type != y->type || !slide(y, node, w) || w->dims[1].size < 1 ||
        !checked_mul(&channels, w->dims[1].size, node_int(node, "group", 1)) ||
        channels != y->dims[1].size)
        return false;
    y->dims[1] = w->dims[0];
    return !node_input(node, 2) || (inputs[2].rank == 1 && same_dim(inputs[2].dims[0], w->dims[0]));
}

static bool global_pool(shape *y, const oxp_node *node, const shape *inputs)
{
    (void)node, (void)inputs;
    for (int i = 2; i < y->rank; i++)
        y->dims[i] = (type_dim){1};
    return y->rank > 2;
}

static bool gemm(shape *y, const oxp_node *node, const shape *inputs)
{
    const shape *a = &inputs[0], *b = &inputs[1];
    bool turn_a = node_int(node, "transA", 0), turn_b = node_int(node, "transB", 0);
    if (a->rank != 2 || b->rank != 2 || a->type != b->type ||
        !same_dim(a->dims[!turn_a], b->dims[turn_b]))
        return false;
    y->dims[0] = a->dims[turn_a];
    y->dims[1] = b->dims[!turn_b];
    return !node_input(node, 2) || (inputs[2].rank == 1 && same_dim(inputs[2].dims[0], y->dims[1]));
}

/* False unless the axes hold numbers, or one symbol beside ones. */
static bool product(type_dim *out, const shape *x, int from, int to)
{
    *out = (type_dim){1};
    for (int i = from; i < to; i++) {
        if (out->size == 1)
            *out = x->dims[i];
        else if (x->dims[i].size != 1 && (out->size < 0 || x->dims[i].size < 0 ||
                                          !checked_mul(&out->size, out->size, x->dims[i].size)))
            return false;
    }
    return true;
}

static bool flatten(shape *y, const oxp_node *node, const shape *inputs)
{
    int64_t axis = node_int(node, "axis", 1);
    axis += axis < 0 ? inputs->rank : 0;
    y->rank = 2;
    return axis >= 0 && axis <= inputs->rank && product(&y->dims[0], inputs, 0, (int)axis) &&
           product(&y->dims[1], inputs, (int)axis, inputs->rank);
}

static bool reshape(shape *y, const oxp_node *node, const shape *inputs)
{
    const oxp_tensor *target = value_constant(node_input(node, 1));
    if (!target || target->count > MAX_RANK)
        return false;
    y->rank = (int)target->count;
    for (int i = 0; i < y->rank; i++)
        if ((y->dims[i] = (type_dim){tensor_int_at(target, (size_t)i)}).size < 1)
            return false;
    type_dim has, needs;
    return product(&has, inputs, 0, inputs->rank) && product(&needs, y, 0, y->rank) &&
           has.size == needs.size;
}

static bool reduce(shape *y, const oxp_node *node, const shape *inputs)
{
    const oxp_attr *attr = node_typed_attr(node, "axes", ATTR_INTS);
    const oxp_tensor *axes = value_constant(node_input(node, 1));
    size_t count = attr ? attr->count : axes ? axes->count : 0;
    bool reduced[MAX_RANK] = {0};
    for (size_t i = 0; i < count; i++) {
        int64_t axis = attr ? attr->ints[i] : tensor_int_at(axes, i);
        if (axis < -y->rank || axis >= y->rank)
            return false;
        reduced[axis < 0 ? axis + y->rank : axis] = true;
    }
    y->rank = 0;
    for (int i = 0; i < inputs->rank; i++)
        if (!reduced[i] || node_int(node, "keepdims", 1))
            y->dims[y->rank++] = reduced[i] ? (type_dim){1} : inputs->dims[i];
    return count > 0;
}

static const struct {
    const char *op_types;
    shape_rule rule;
} rules[] = {
    {"Relu LeakyRelu Elu Selu Gelu Sigmoid HardSigmoid HardSwish Mish Tanh Softplus Clip Abs Neg "
     "Exp Log Sqrt Erf Identity Dropout",
     unchanged},
    {"Add Sub Mul Div Max Min Sum", elementwise},
    {"BatchNormalization InstanceNormalization", per_channel},
    {"MaxPool AveragePool", pool},
    {"GlobalAveragePool GlobalMaxPool", global_pool},
    {"Conv", conv},
    {"Gemm", gemm},
    {"Flatten", flatten},
    {"Reshape", reshape},
    {"ReduceMean ReduceSum ReduceMax", reduce},
};

static shape_rule rule_for(const oxp_node *node)
{
    if (!node->schema || node->domain.size || node->inputs.count > MOST_OPERANDS)
        return NULL;

    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (node_among(node, rules[i].op_types))
            return rules[i].rule;
    return NULL;
}

static bool read_shape(shape *out, const oxp_editor *e, const oxp_value *value)
{
    const oxp_tensor *constant = value_constant(value);
    const value_type *type = value->is_input ? &value->type : VALUE_STATE(e, value)->measured;
    if (!constant && (!type || type->kind != KIND_TENSOR || type->optional))
        return false;
    out->type = constant ? constant->type : type->dtype;
    out->rank = constant ? constant->rank : type->rank;
    for (int i = 0; i < out->rank; i++) {
        type_dim dim = out->dims[i] = constant ? (type_dim){constant->dims[i]} : type->dims[i];
        if (dim.size < 0 ? !dim.symbol.size : !dim.size || (size_t)dim.size > MAX_ELEMENTS)
            return false;
    }
    return out->type && out->rank >= 0;
}

static oxp_status infer_node(oxp_editor *e, const oxp_node *node)
{
    const oxp_value *output = node_output(node, 0);
    shape_rule rule = output && !VALUE_STATE(e, output)->measured ? rule_for(node) : NULL;
    if (!rule)
        return OXP_OK;
    oxp_status misfit = node_check_call(node, NULL);
    bool known = !misfit;
    oxp_error_free(misfit);
    shape inputs[MOST_OPERANDS] = {0};
    for (size_t i = 0; known && i < node->inputs.count; i++)
        known = !node->inputs.items[i] || read_shape(&inputs[i], e, node->inputs.items[i]);
    shape y = inputs[0];
    if (!known || !(parameter_types(node->schema->inputs)->tensors >> y.type & 1) ||
        !rule(&y, node, inputs))
        return OXP_OK;
    value_type type = {.dtype = y.type, .rank = y.rank, .dims = y.dims};
    return editor_copy_type(&VALUE_STATE(e, output)->measured, e, &type);
}

oxp_status editor_infer(oxp_editor *e)
{
    OXP_TRY(editor_settle(e));
    const node_list *nodes = &e->model->graph->nodes;
    for (size_t i = 0; i < nodes->count; i++)
        OXP_TRY(infer_node(e, nodes->items[i]));
    return OXP_OK;
}
