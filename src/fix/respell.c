#include "fix/respell.h"

#include "edit/steps.h"
#include "model/schema.h"
#include "model/traits.h"

static oxp_value *input(const respelling *r, size_t slot)
{
    return node_input(r->node, slot);
}

static oxp_value *number(respelling *r, double value)
{
    return compose_number(&r->c, r->x->type, value);
}

static oxp_value *where(respelling *r, oxp_value *condition, oxp_value *then, oxp_value *otherwise)
{
    return compose_all(&r->c, "Where", (oxp_value *[]){condition, then, otherwise}, 3);
}

/* The same operator and attributes, with `x` for its first input. */
static oxp_value *again(respelling *r, oxp_value *x)
{
    oxp_value *inputs[] = {x, input(r, 1), input(r, 2)};
    const char *op_type = r->node->schema->row->op_type;
    oxp_value *y =
        compose_all(&r->c, op_type, inputs, MIN(r->node->inputs.count, COUNT_OF(inputs)));
    compose_copy_attrs(&r->c, r->node);
    return y;
}

static void unset(respelling *r, const char *name)
{
    if (!r->c.status)
        r->c.status = edit_unset_attr(&(bool){false}, r->c.e, r->c.last, str_of(name));
}

/* Over the axes from `first` up to `end`, which stay. */
static oxp_value *reduced(respelling *r, const char *op_type, oxp_value *x, int first, int end)
{
    int64_t axes[MAX_RANK];
    for (int axis = first; axis < end; axis++)
        axes[axis - first] = axis;
    bool as_input = r->node->opset >= (str_is(str_of(op_type), "ReduceSum") ? 13 : 18);
    oxp_value *y = compose(&r->c, op_type, x,
                           as_input ? compose_ints(&r->c, axes, (size_t)(end - first)) : NULL);
    if (!as_input)
        compose_set_ints(&r->c, "axes", 1, axes, end - first);
    return y;
}

static int64_t listed(const oxp_node *node, const char *name, int at, int64_t otherwise)
{
    const oxp_attr *list = node_typed_attr(node, name, ATTR_INTS);
    return list && (size_t)at < list->count ? list->ints[at] : otherwise;
}

static void explicit_pads(respelling *r)
{
    const oxp_node *node = r->node;
    const oxp_tensor *weight = frame_get(r->inputs, node_input(r->original, 1));
    const oxp_attr *mode = node_typed_attr(node, "auto_pad", ATTR_STRING);
    bool upper = mode && str_is(mode->strings[0], "SAME_UPPER"),
         lower = mode && str_is(mode->strings[0], "SAME_LOWER");
    int axes = r->x->rank - 2;
    int64_t pads[2 * MAX_RANK];
    if (!(upper || lower || node_int(node, "ceil_mode", 0)) || node_output(node, 1))
        return;
    for (int i = 0; i < axes; i++) {
        int64_t kernel = listed(node, "kernel_shape", i, weight ? weight->dims[2 + i] : 1);
        int64_t needed =
            MAX((r->y->dims[2 + i] - 1) * listed(node, "strides", i, 1) +
                    (kernel - 1) * listed(node, "dilations", i, 1) + 1 - r->x->dims[2 + i],
                0);
        pads[i] = upper ? needed / 2 : lower ? (needed + 1) / 2 : listed(node, "pads", i, 0);
        pads[axes + i] = MAX(needed - pads[i], 0);
    }
    r->results[0] = again(r, input(r, 0));
    unset(r, "auto_pad");
    unset(r, "ceil_mode");
    compose_set_ints(&r->c, "pads", 1, pads, 2 * (int64_t)axes);
}

/* Index h * W + w of a plane becomes w * H + h. */
static void row_major_indices(respelling *r)
{
    composer *c = &r->c;
    if (!node_int(r->node, "storage_order", 0) || !node_output(r->node, 1) || r->x->rank != 4)
        return;
    r->results[0] = again(r, input(r, 0));
    unset(r, "storage_order");
    oxp_value *at = compose_another_result(c);
    oxp_value *height = compose_number(c, DT_INT64, (double)r->x->dims[2]),
              *width = compose_number(c, DT_INT64, (double)r->x->dims[3]);
    oxp_value *within = compose(c, "Mod", at, compose(c, "Mul", height, width));
    oxp_value *turned =
        compose(c, "Add", compose(c, "Mul", compose(c, "Mod", within, width), height),
                compose(c, "Div", within, width));
    r->results[1] = compose(c, "Add", compose(c, "Sub", at, within), turned);
}

static void centred(respelling *r)
{
    int64_t axis = node_is(r->node, "InstanceNormalization") ? 2 : node_int(r->node, "axis", -1);
    if (node_output(r->node, 1) || node_output(r->node, 2))
        return;
    oxp_value *mean = reduced(r, "ReduceMean", input(r, 0),
                              (int)(axis < 0 ? axis + r->x->rank : axis), r->x->rank);
    r->results[0] = again(r, compose(&r->c, "Sub", input(r, 0), mean));
}

static void clip_by_comparing(respelling *r)
{
    oxp_value *y = input(r, 0);
    for (size_t slot = 1; slot <= 2; slot++)
        if (input(r, slot))
            r->results[0] = y =
                where(r, compose(&r->c, slot == 1 ? "Less" : "Greater", y, input(r, slot)),
                      input(r, slot), y);
}

static void prelu_by_comparing(respelling *r)
{
    oxp_value *x = input(r, 0), *negative = compose(&r->c, "Less", x, number(r, 0));
    r->results[0] = where(r, negative, compose(&r->c, "Mul", x, input(r, 1)), x);
}

static void softmax_in_steps(respelling *r)
{
    composer *c = &r->c;
    int64_t given = node_int(r->node, "axis", r->node->opset < 13 ? 1 : -1);
    int axis = (int)(given < 0 ? given + r->x->rank : given),
        end = r->node->opset < 13 ? r->x->rank : axis + 1;
    oxp_value *shifted =
        compose(c, "Sub", input(r, 0), reduced(r, "ReduceMax", input(r, 0), axis, end));
    oxp_value *powers = compose(c, "Exp", shifted, NULL),
              *sum = reduced(r, "ReduceSum", powers, axis, end);
    r->results[0] = node_is(r->node, "Softmax")
                        ? compose(c, "Div", powers, sum)
                        : compose(c, "Sub", shifted, compose(c, "Log", sum, NULL));
}

const rewrite rewrites[] = {
    {"MaxPool AveragePool LpPool Conv", "gave it explicit pads", explicit_pads},
    {"MaxPool", "computed its indices from row-major ones", row_major_indices},
    {"Resize Upsample AveragePool", "spelled it as a MatMul for each axis", spell_as_matmuls},
    {"LayerNormalization InstanceNormalization", "subtracted the mean before it", centred},
    {"Clip", "spelled it with Where", clip_by_comparing},
    {"PRelu", "spelled it with Where", prelu_by_comparing},
    {"Softmax LogSoftmax", "spelled it with Exp and ReduceSum", softmax_in_steps},
};
const size_t rewrite_count = COUNT_OF(rewrites);
