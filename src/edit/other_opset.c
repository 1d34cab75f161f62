#include "edit/other_opset.h"

#include "model/schema.h"
#include "model/traits.h"
#include <math.h>

enum {
    AXES_AS_INPUT = 18,
    FIRST_GELU = 20
};

#define REDUCTIONS                                                                              \
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd " \
    "ReduceSumSquare"

/* Returns how many, or 0 unless they are constant. */
static size_t read_axes(int64_t *axes, const oxp_node *node)
{
    const oxp_attr *listed = node_typed_attr(node, "axes", ATTR_INTS);
    const oxp_tensor *given = node_input(node, 1) ? value_constant(node_input(node, 1)) : NULL;
    size_t count = listed ? listed->count : given ? given->count : 0;
    for (size_t i = 0; count <= MAX_RANK && i < count; i++)
        axes[i] = listed ? listed->ints[i] : tensor_int_at(given, i);
    return count <= MAX_RANK ? count : 0;
}

bool other_opset_needed(const oxp_node *original, const oxp_graph *into)
{
    int opset = graph_opset(into, original->domain);
    int64_t axes[MAX_RANK];
    if (node_is(original, "Gelu"))
        return opset < FIRST_GELU;
    return node_among(original, REDUCTIONS) &&
           (opset < AXES_AS_INPUT) != (original->opset < AXES_AS_INPUT) &&
           read_axes(axes, original);
}

static oxp_value *spell_gelu(composer *c, const oxp_node *original, oxp_value *x)
{
    dtype type = node_input(original, 0)->type.dtype;
    type = type ? type : DT_FLOAT32; /* validation refuses a wrong guess */
    oxp_value *curve;
    if (str_is(node_string(original, "approximate", "none"), "tanh")) {
        oxp_value *cube = compose(c, "Mul", compose(c, "Mul", x, x), x);
        oxp_value *sum =
            compose(c, "Add", x, compose(c, "Mul", cube, compose_number(c, type, 0.044715)));
        curve = compose(c, "Tanh", compose(c, "Mul", sum, compose_number(c, type, sqrt(2 / M_PI))),
                        NULL);
    } else {
        curve = compose(c, "Erf", compose(c, "Div", x, compose_number(c, type, sqrt(2))), NULL);
    }
    oxp_value *twice = compose(c, "Mul", x, compose(c, "Add", curve, compose_number(c, type, 1)));
    return compose(c, "Mul", twice, compose_number(c, type, 0.5));
}

oxp_value *other_opset_spell(composer *c, const oxp_node *original, oxp_value *x)
{
    if (node_is(original, "Gelu"))
        return spell_gelu(c, original, x);
    int64_t axes[MAX_RANK], keeps = node_int(original, "keepdims", 1);
    size_t count = read_axes(axes, original);
    bool as_input = original->opset < AXES_AS_INPUT;
    oxp_value *y = compose(c, original->schema->row->op_type, x,
                           as_input ? compose_ints(c, axes, count) : NULL);
    if (!as_input)
        compose_set_ints(c, "axes", 1, axes, (int64_t)count);
    compose_set_ints(c, "keepdims", 0, &keeps, 1);
    return y;
}
