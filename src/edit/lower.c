/* Vendors' operators as standard ones. */
#include "edit/steps.h"

#include "edit/compose.h"
#include "model/adaptive.h"

/* `first`, `first + 1` and so on: a column of `count`, or a scalar when that is 0. */
static oxp_value *integers(composer *l, int64_t first, int64_t count)
{
    oxp_tensor *t = NULL;
    oxp_value *value = compose_blank(&t, l, DT_INT64, count ? 2 : 0, (int64_t[]){count, 1});
    for (size_t i = 0; value && i < t->count; i++)
        t->i[i] = first + (int64_t)i;
    return value;
}

/* What is known of the pool's input. A size of -1 is found at run time. */
typedef struct pool_input {
    dtype type;
    int rank;
    int64_t dims[MAX_RANK];
} pool_input;

/* Row j averages window j; `transposed` gives the columns that job. */
static oxp_value *fixed_matrix(composer *l, dtype type, int64_t size, int64_t parts,
                               bool transposed)
{
    oxp_tensor *t = NULL;
    int64_t dims[] = {transposed ? size : parts, transposed ? parts : size};
    oxp_value *value = compose_blank(&t, l, type, 2, dims);
    for (int64_t j = 0; value && j < parts; j++) {
        adaptive_window w = adaptive_window_at(j, parts, size);
        double weight = dtype_round(type, 1 / (double)(w.end - w.start));
        for (int64_t i = 0; i < size; i++)
            t->f[transposed ? i * parts + j : j * size + i] =
                i >= w.start && i < w.end ? weight : 0;
    }
    return value;
}

/* The same matrix, computed by the graph from the input's size along `axis`, which is negative. */
static oxp_value *computed_matrix(composer *l, oxp_value *x, dtype type, int axis, int64_t parts,
                                  bool transposed)
{
    if (!l->status && graph_opset(l->graph, str_of("")) < (type ? 11 : 15))
        l->status = edit_refused("its input's %s is not known, which needs opset %d; give the "
                                 "model's inputs fixed sizes with --set-shape",
                                 type ? "size" : "type", type ? 11 : 15);
    oxp_value *shape = compose(l, "Shape", x, NULL);
    oxp_value *size = compose(l, "Gather", shape, integers(l, axis, 0));
    oxp_value *count = integers(l, parts, 0);
    oxp_value *start = compose(l, "Div", compose(l, "Mul", integers(l, 0, parts), size), count);
    oxp_value *reach = compose(l, "Mul", integers(l, 1, parts), size);
    oxp_value *end = compose(l, "Div", compose(l, "Add", reach, integers(l, parts - 1, 0)), count);
    oxp_value *zero = integers(l, 0, 0), *one = integers(l, 1, 0);
    oxp_value *position = compose_all(l, "Range", (oxp_value *[]){zero, size, one}, 3);
    oxp_value *started = compose(l, "Not", compose(l, "Less", position, start), NULL);
    oxp_value *inside = compose(l, "And", started, compose(l, "Less", position, end));
    dtype wide = type && type != DT_FLOAT64 ? DT_FLOAT32 : DT_FLOAT64;
    oxp_value *length = compose_cast(l, compose(l, "Sub", end, start), wide);
    oxp_value *matrix = compose(l, "Div", compose_cast(l, inside, wide), length);
    if (type != wide)
        matrix = type ? compose_cast(l, matrix, type) : compose(l, "CastLike", matrix, x);
    return transposed ? compose(l, "Transpose", matrix, NULL) : matrix;
}

static oxp_value *swap_with_last(composer *l, oxp_value *x, int rank, int axis)
{
    int64_t perm[MAX_RANK];
    for (int i = 0; i < rank; i++)
        perm[i] = i == rank + axis ? rank - 1 : i == rank - 1 ? rank + axis : i;
    oxp_value *y = compose(l, "Transpose", x, NULL);
    compose_set_ints(l, "perm", 1, perm, rank);
    return y;
}

static oxp_value *average_axis(composer *l, oxp_value *x, const pool_input *input, int axis,
                               int64_t parts)
{
    int64_t size = input->dims[input->rank + axis];
    bool from_left = axis == -2;
    oxp_value *matrix = size > 0 && input->type
                            ? fixed_matrix(l, input->type, size, parts, !from_left)
                            : computed_matrix(l, x, input->type, axis, parts, !from_left);
    if (from_left)
        return compose(l, "MatMul", matrix, x);
    if (axis == -1)
        return compose(l, "MatMul", x, matrix);
    oxp_value *product = compose(l, "MatMul", swap_with_last(l, x, input->rank, axis), matrix);
    return swap_with_last(l, product, input->rank, axis);
}

/* Where the sizes divide, the windows are those of an ordinary pool. */
static bool try_plain_pool(composer *l, oxp_value *x, const pool_input *input,
                           const adaptive_sizes *sizes)
{
    int64_t kernel[MAX_RANK];
    bool global = true, divides = true;
    for (int i = 0; i < sizes->axes; i++) {
        int64_t size = input->dims[input->rank - sizes->axes + i];
        global &= sizes->parts[i] == 1;
        divides &= size > 0 && size % sizes->parts[i] == 0;
        kernel[i] = size / sizes->parts[i];
    }
    /* Runtimes have no float64 pools. */
    if (input->rank != sizes->axes + 2 || !(global || divides) || input->type == DT_FLOAT64)
        return false;
    compose(l, global ? "GlobalAveragePool" : "AveragePool", x, NULL);
    if (!global) {
        compose_set_ints(l, "kernel_shape", 1, kernel, sizes->axes);
        compose_set_ints(l, "strides", 1, kernel, sizes->axes);
    }
    return true;
}

static const value_type *known_type(const oxp_editor *e, const oxp_value *value)
{
    static const value_type unknown = {.rank = -1};
    const value_state *state = VALUE_STATE(e, value);
    return state->measured ? state->measured : state->stale ? &unknown : &value->type;
}

static oxp_status lower_pool(composer *l, const oxp_node *node, oxp_value *x)
{
    const value_type *type = known_type(l->e, x);
    adaptive_sizes sizes;
    OXP_TRY(adaptive_sizes_of(&sizes, node, type->rank, value_constant(node_input(node, 1))));
    pool_input input = {type->dtype, type->rank >= 0 ? type->rank : sizes.axes + 2};
    if (input.type && !dtype_is_float(input.type))
        return edit_refused("its input is %s, not a floating type", dtype_name(input.type));
    /* A size that is only declared may be stale, and one in a subgraph may vary by the trip. */
    bool measured =
        !x->graph->parent && !x->graph->function && (x->is_input || VALUE_STATE(l->e, x)->measured);
    bool computable = graph_opset(l->graph, str_of("")) >= 11;
    for (int i = 0; i < input.rank; i++)
        input.dims[i] = type->rank >= 0 && (measured || !computable) ? type->dims[i].size : -1;
    if (!try_plain_pool(l, x, &input, &sizes))
        for (int axis = -1; axis >= -sizes.axes; axis--)
            x = average_axis(l, x, &input, axis, sizes.parts[sizes.axes + axis]);
    return l->status;
}

static oxp_value *scales_from_attr(composer *l, const oxp_attr *scales, int rank)
{
    oxp_tensor *t = NULL;
    size_t leading = scales->count + 2 == (size_t)rank ? 2 : 0;
    oxp_value *value = compose_blank(&t, l, DT_FLOAT32, 1, (int64_t[]){leading + scales->count});
    for (size_t i = 0; value && i < t->count; i++)
        t->f[i] = i < leading ? 1 : scales->floats[i - leading];
    return value;
}

/* Resize wants a value for every axis, where a vendor's node may give only the spatial ones. */
static oxp_value *with_leading_axes(composer *l, oxp_value *x, oxp_value *factors, bool sizes)
{
    oxp_tensor *t = NULL;
    oxp_value *leading = compose_blank(&t, l, sizes ? DT_INT64 : DT_FLOAT32, 1, (int64_t[]){2});
    for (size_t i = 0; leading && i < 2; i++) {
        if (sizes)
            t->i[i] = (int64_t)i;
        else
            t->f[i] = 1;
    }
    if (sizes)
        leading = compose(l, "Gather", compose(l, "Shape", x, NULL), leading);
    oxp_value *all = compose(l, "Concat", leading, factors);
    compose_set_text(l, "axis", "0");
    return all;
}

static oxp_status lower_upsample(composer *l, const oxp_node *node, oxp_value *x)
{
    int opset = graph_opset(node->graph, str_of("")), rank = known_type(l->e, x)->rank;
    if (opset < 11)
        return edit_refused("its interpolation needs Resize from opset 11, but the model has %d",
                            opset);
    oxp_value *factors = NULL;
    for (size_t slot = 1; slot < node->inputs.count; slot++) {
        oxp_value *input = node->inputs.items[slot];
        if (input && !(value_constant(input) && !value_constant(input)->count))
            factors = input;
    }
    const oxp_attr *scales = node_typed_attr(node, "scales", ATTR_FLOATS);
    if (!factors && !scales)
        return edit_refused("it has no scales, as an input or as an attribute");
    bool sizes = false;
    if (factors) {
        const oxp_tensor *constant = value_constant(factors);
        const value_type *type = known_type(l->e, factors);
        int64_t count = constant          ? (int64_t)constant->count
                        : type->rank == 1 ? type->dims[0].size
                                          : 0;
        dtype element = constant ? constant->type : type->dtype;
        if (!element)
            return edit_refused("it is not known whether \"%.*s\" holds scales or sizes",
                                STR_ARG(factors->name));
        sizes = dtype_is_integer(element);
        if (element != (sizes ? DT_INT64 : DT_FLOAT32))
            factors = compose_cast(l, factors, sizes ? DT_INT64 : DT_FLOAT32);
        if (count + 2 == rank)
            factors = with_leading_axes(l, x, factors, sizes);
    } else {
        factors = scales_from_attr(l, scales, rank);
    }
    oxp_tensor *unused;
    oxp_value *empty = opset < 13 ? compose_blank(&unused, l, DT_FLOAT32, 1, (int64_t[]){0}) : NULL;
    compose_all(l, "Resize", (oxp_value *[]){x, empty, sizes ? empty : factors, factors},
                sizes ? 4 : 3);
    str mode = node_string(node, "mode", "nearest");
    bool nearest = str_is(mode, "nearest");
    compose_set_text(l, "mode", nearest ? "nearest" : "linear");
    if (nearest)
        compose_set_text(l, "nearest_mode", "floor");
    compose_set_text(l, "coordinate_transformation_mode",
                     !nearest && node_int(node, "align_corners", 0) ? "align_corners"
                     : nearest || str_is(mode, "linear")            ? "asymmetric"
                                                                    : "half_pixel");
    return l->status;
}

bool edit_can_lower(const oxp_node *node)
{
    bool vendors =
        str_is(node->op_type, ADAPTIVE_POOL) || (node_is(node, "Upsample") && !node->schema);
    return vendors && !node->body && node_input(node, 0) && node_output(node, 0);
}

oxp_status edit_lower(node_list *out, oxp_editor *e, oxp_node *node)
{
    composer l = {e, node->graph, node->name.size ? node->name : node->outputs.items[0]->name, out};
    size_t before = out->count;
    oxp_value *x = node_input(node, 0);
    oxp_status status =
        node_is(node, "Upsample") ? lower_upsample(&l, node, x) : lower_pool(&l, node, x);
    if (status) {
        while (out->count > before)
            editor_drop_node(e, out->items[--out->count]);
        return status;
    }
    editor_drop_value(e, node_output(l.last, 0));
    editor_produce(l.last, 0, node->outputs.items[0]);
    editor_drop_node(e, node);
    return OXP_OK;
}
