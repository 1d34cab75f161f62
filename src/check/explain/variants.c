#include "check/explain/variants.h"

#include "base/words.h"
#include "check/limits/similarity.h"
#include "model/schema.h"
#include <math.h>
#include <string.h>

#define POOLS "AveragePool MaxPool LpPool"
#define NORMS                                                                         \
    "BatchNormalization InstanceNormalization LayerNormalization GroupNormalization " \
    "RMSNormalization"
#define COORDINATES "half_pixel asymmetric align_corners pytorch_half_pixel half_pixel_symmetric"

static const struct setting {
    const char *types, *attribute, *values;
    int priority;
} settings[] = {
    {"Resize", "coordinate_transformation_mode", COORDINATES, 0},
    {"Resize", "nearest_mode", "floor ceil round_prefer_floor round_prefer_ceil", 0},
    {"Resize", "mode", "nearest linear cubic", 1},
    {"Resize", "cubic_coeff_a", "-0.5 -0.75", 0},
    {"Resize", "antialias", "0 1", 0},
    {"Resize", "exclude_outside", "0 1", 0},
    {"GridSample AffineGrid", "align_corners", "0 1", 0},
    {"GridSample", "padding_mode", "zeros border reflection", 0},
    {"RoiAlign", "coordinate_transformation_mode", "half_pixel output_half_pixel", 0},
    {"RoiAlign", "mode", "avg max", 0},
    {POOLS, "ceil_mode", "0 1", 0},
    {"AveragePool", "count_include_pad", "0 1", 0},
    {POOLS " Conv ConvTranspose", "auto_pad", "SAME_UPPER SAME_LOWER", 2},
    {"Pad", "mode", "constant reflect edge wrap", 0},
    {"DepthToSpace", "mode", "DCR CRD", 0},
    {"ScatterElements ScatterND", "reduction", "none add mul max min", 0},
    {"Gelu", "approximate", "none tanh", 0},
    {"Mod", "fmod", "0 1", 0},
    {"BatchNormalization", "training_mode", "0 1", 0},
    {NORMS, "epsilon", "1e-5 1e-6 1e-3 1e-12 1e-4 1e-8", 1},
    {"Gemm", "transA", "0 1", 1},
    {"Gemm", "transB", "0 1", 1},
    {"Gemm", "alpha", "1", 1},
    {"Gemm", "beta", "1", 1},
    {"LeakyRelu", "alpha", "0.01 0.1 0.2 0.3", 1},
    {"Elu Celu", "alpha", "1", 1},
    {"HardSigmoid", "alpha", "0.16666667 0.2", 1},
    {"CumSum", "exclusive", "0 1", 1},
    {"CumSum", "reverse", "0 1", 1},
    {"ArgMax ArgMin", "select_last_index", "0 1", 1},
    {"TopK", "largest", "0 1", 1},
    {"Trilu", "upper", "0 1", 1},
    {"GRU", "linear_before_reset", "0 1", 0},
    {"Attention", "is_causal", "0 1", 1},
    {"RotaryEmbedding", "interleaved", "0 1", 1},
    {"NonMaxSuppression", "center_point_box", "0 1", 1},
    {"LpNormalization", "p", "1 2", 1},
};

/* What PyTorch, and Resize before opset 11, mean by "nearest". */
static const struct setting floored[] = {
    {"Resize", "coordinate_transformation_mode", "asymmetric", 0},
    {"Resize", "nearest_mode", "floor", 0},
};

typedef struct maker {
    variant_list *out;
    arena *memory;
    const oxp_node *node;
} maker;

/* `items` holds `count` of the attribute's type, and is copied. */
static oxp_status add(const maker *m, variant_kind kind, const char *name, attr_type type,
                      const void *items, size_t count, int priority)
{
    size_t size = type == ATTR_STRING ? sizeof(str) : sizeof(int64_t);
    oxp_attr attr = {.name = str_of(name), .type = type, .count = count};
    attr.ints = arena_copy(m->memory, items, count * size);
    if (!attr.ints)
        return error_memory();
    const oxp_attr *present = node_attr(m->node, name);
    if (kind == VARIANT_ATTRIBUTE && present && attr_equal(present, &attr))
        return OXP_OK;
    return VEC_PUSH(m->memory, m->out, (variant){m->node, kind, attr, priority});
}

static oxp_status add_words(const maker *m, variant_kind kind, const struct setting *s,
                            attr_type type)
{
    const char *rest = s->values;
    for (str word; words_next(&word, &rest);) {
        double number = 0;
        str_to_double(&number, word);
        int64_t whole = (int64_t)number;
        number = (float)number;
        const void *item = type == ATTR_STRING ? (const void *)&word
                           : type == ATTR_INT  ? (const void *)&whole
                                               : (const void *)&number;
        OXP_TRY(add(m, kind, s->attribute, type, item, 1, s->priority));
    }
    return OXP_OK;
}

static oxp_status add_settings(const maker *m)
{
    const oxp_node *node = m->node;
    bool old_resize = node_is(node, "Upsample") || (node_is(node, "Resize") && node->opset < 11);
    if (old_resize && node_input(node, 1))
        return add_words(m, VARIANT_RESIZE, &settings[0], ATTR_STRING);
    for (size_t i = 0; node->schema && i < COUNT_OF(settings); i++) {
        const attr_rule *rule = schema_attr(node->schema, str_of(settings[i].attribute));
        if (rule && node_among(node, settings[i].types))
            OXP_TRY(add_words(m, VARIANT_ATTRIBUTE, &settings[i], (attr_type)rule->type));
    }
    return OXP_OK;
}

static oxp_status add_floored(const maker *m)
{
    if (!node_is(m->node, "Resize") || m->node->opset < 11 ||
        !str_is(node_string(m->node, "mode", "nearest"), "nearest"))
        return OXP_OK;
    size_t first = m->out->count;
    for (size_t i = 0; i < COUNT_OF(floored); i++)
        OXP_TRY(add_words(m, VARIANT_ATTRIBUTE, &floored[i], ATTR_STRING));
    if (m->out->count == first + COUNT_OF(floored))
        m->out->items[first].with_next = true;
    return OXP_OK;
}

/* The same padding, divided otherwise between the two ends. */
static oxp_status add_pads(const maker *m)
{
    const oxp_attr *pads = node_typed_attr(m->node, "pads", ATTR_INTS);
    if (!pads || pads->count > 2 * (size_t)MAX_RANK ||
        !node_among(m->node, POOLS " Conv ConvTranspose"))
        return OXP_OK;
    size_t axes = pads->count / 2;
    for (int way = 0; way < 4; way++) {
        int64_t moved[2 * MAX_RANK];
        for (size_t axis = 0; axis < axes; axis++) {
            int64_t total;
            if (!checked_add(&total, pads->ints[axis], pads->ints[axes + axis]) || total < 0)
                return OXP_OK;
            int64_t ways[] = {total / 2, total - total / 2, 0, total};
            moved[axis] = ways[way];
            moved[axes + axis] = total - moved[axis];
        }
        OXP_TRY(add(m, VARIANT_ATTRIBUTE, "pads", ATTR_INTS, moved, 2 * axes, way < 2 ? 1 : 3));
    }
    for (size_t from = 0; from < 2 * axes; from++) {
        int64_t moved[2 * MAX_RANK];
        memcpy(moved, pads->ints, 2 * axes * sizeof *moved);
        if (moved[from]-- <= 0)
            continue;
        moved[(from + axes) % (2 * axes)]++;
        OXP_TRY(add(m, VARIANT_ATTRIBUTE, "pads", ATTR_INTS, moved, 2 * axes, 3));
    }
    return OXP_OK;
}

static oxp_status add_axes(const maker *m, int rank)
{
    if (node_among(m->node, "Softmax LogSoftmax Hardmax LpNormalization LayerNormalization "
                            "ArgMax ArgMin TopK Concat Gather GatherElements ScatterElements"))
        for (int64_t axis = 0; axis < rank; axis++)
            OXP_TRY(add(m, VARIANT_ATTRIBUTE, "axis", ATTR_INT, &axis, 1, 2));
    const oxp_attr *perm = node_typed_attr(m->node, "perm", ATTR_INTS);
    for (size_t i = 0; perm && perm->count <= 6 && i < perm->count; i++) {
        for (size_t k = i + 1; k < perm->count; k++) {
            int64_t swapped[6];
            memcpy(swapped, perm->ints, perm->count * sizeof *swapped);
            swapped[i] = perm->ints[k];
            swapped[k] = perm->ints[i];
            OXP_TRY(add(m, VARIANT_ATTRIBUTE, "perm", ATTR_INTS, swapped, perm->count, 3));
        }
    }
    return OXP_OK;
}

static bool is_listed(const variant_list *variants, size_t first, const char *attribute)
{
    for (size_t i = first; i < variants->count; i++)
        if (str_is(variants->items[i].attr.name, attribute))
            return true;
    return false;
}

static oxp_status add_from_model(const maker *m, const oxp_node *model)
{
    size_t first = m->out->count;
    for (size_t i = 0; i < model->attrs.count + m->node->attrs.count; i++) {
        const oxp_attr *named = i < model->attrs.count
                                    ? &model->attrs.items[i]
                                    : &m->node->attrs.items[i - model->attrs.count];
        const char *name = arena_copy(m->memory, named->name.data, named->name.size);
        if (!name)
            return error_memory();
        const oxp_attr *theirs = node_attr(model, name), *ours = node_attr(m->node, name);
        if (theirs && theirs->type != ATTR_GRAPH && !(ours && attr_equal(ours, theirs)) &&
            !is_listed(m->out, first, name))
            OXP_TRY(VEC_PUSH(m->memory, m->out,
                             (variant){m->node, VARIANT_ATTRIBUTE, *theirs, .borrowed = true}));
    }
    return OXP_OK;
}

static const oxp_value *constant_behind(const oxp_value *value)
{
    while (value && node_among(value->producer, "Identity Cast CastLike"))
        value = node_input(value->producer, 0);
    return value && tensor_holds_numbers(value_constant(value)) ? value : NULL;
}

/* In the type of `like`. What that type would make 0 or infinite gets its nearest other number. */
static oxp_status nearest_in_type(oxp_tensor **out, const oxp_tensor *t, const oxp_tensor *like)
{
    dtype type = like->type;
    if (!dtype_is_float(type) || t->type == type)
        return tensor_convert(out, t, type);
    OXP_TRY(tensor_new(out, NULL, type, FORM_WIDE, t->rank, t->dims));
    double least = 2 * dtype_roundoff(type) * dtype_smallest_normal(type);
    for (size_t i = 0; i < t->count; i++) {
        double x = tensor_double_at(t, i);
        if (x != 0 && isfinite(x))
            x = copysign(fmin(fmax(fabs(x), least), dtype_largest(type)), x);
        (*out)->f[i] = dtype_round(type, x);
    }
    return OXP_OK;
}

static oxp_status add_constant(const maker *m, const variant_source *source, size_t slot)
{
    const oxp_value *ours = node_input(m->node, slot);
    const oxp_value *theirs = constant_behind(node_input(source->model, slot));
    if (!theirs && m->node->inputs.count == 2 && node_has_trait(m->node, TRAIT_COMMUTES))
        theirs = constant_behind(node_input(source->model, 1 - slot));
    const oxp_tensor *present = frame_get(source->values, ours);
    if (!theirs || !tensor_holds_numbers(present) || roles_have(source->roles, ours, ROLE_DATA) ||
        dtype_is_float(present->type) != dtype_is_float(value_constant(theirs)->type) ||
        tensor_equal(present, value_constant(theirs)))
        return OXP_OK;
    oxp_value *held;
    OXP_TRY(ARENA_NEW(&held, m->memory, 1));
    *held = (oxp_value){.name = ours->name, .id = ours->id, .graph = ours->graph};
    OXP_TRY(nearest_in_type(&held->initializer, value_constant(theirs), present));
    bool same = tensor_equal(present, held->initializer);
    oxp_status status = same ? OXP_OK : frame_put(source->kept, held, held->initializer);
    tensor_unref(held->initializer);
    if (status || same)
        return status;
    return VEC_PUSH(m->memory, m->out,
                    (variant){m->node, VARIANT_CONSTANT, .borrowed = true, .slot = slot,
                              .held = held, .theirs = theirs});
}

oxp_status variants_of(variant_list *out, arena *memory, const oxp_node *node,
                       const variant_source *source)
{
    maker m = {out, memory, node};
    const oxp_tensor *x = frame_get(source->values, node_input(node, 0));
    const oxp_tensor *y = frame_get(source->values, node_output(node, 0));
    if (source->model)
        OXP_TRY(add_from_model(&m, source->model));
    for (size_t slot = 0; source->model && slot < node->inputs.count; slot++)
        OXP_TRY(add_constant(&m, source, slot));
    OXP_TRY(add_floored(&m));
    OXP_TRY(add_settings(&m));
    OXP_TRY(add_pads(&m));
    OXP_TRY(add_axes(&m, x ? x->rank : 0));
    if (node_is(node, "AveragePool") && y && y->rank > 2)
        OXP_TRY(add(&m, VARIANT_ADAPTIVE, "output_size", ATTR_INTS, y->dims + 2,
                    (size_t)y->rank - 2, 1));
    if (node->inputs.count >= 2 && node_among(node, "Sub Div Pow MatMul Concat Where Less Greater "
                                                    "LessOrEqual GreaterOrEqual"))
        OXP_TRY(VEC_PUSH(memory, out, (variant){node, VARIANT_SWAP, .priority = 2}));
    return OXP_OK;
}

static const oxp_attr *present_setting(const variant *v, const oxp_node *node)
{
    char name[64] = "";
    if (v->attr.name.size && v->attr.name.size < sizeof name)
        memcpy(name, v->attr.name.data, v->attr.name.size);
    return node_attr(node, name);
}

bool variant_fits(const variant *v, const oxp_node *other)
{
    if (v->kind == VARIANT_SWAP || v->kind == VARIANT_ADAPTIVE || v->kind == VARIANT_CONSTANT ||
        !str_equal(other->op_type, v->node->op_type) || !str_equal(other->domain, v->node->domain))
        return other == v->node;
    const oxp_attr *ours = present_setting(v, v->node), *theirs = present_setting(v, other);
    return ours && theirs ? attr_equal(ours, theirs) : ours == theirs;
}

bool variants_combine(const variant *a, const variant *b)
{
    return a->node == b->node && a->kind == VARIANT_ATTRIBUTE && b->kind == VARIANT_ATTRIBUTE &&
           !str_equal(a->attr.name, b->attr.name);
}

static oxp_status set_attr(oxp_node *node, arena *memory, oxp_attr attr)
{
    oxp_node changed = {0};
    for (size_t i = 0; i < node->attrs.count; i++) {
        str name = node->attrs.items[i].name;
        bool outdated = str_is(attr.name, "auto_pad") && str_is(name, "pads");
        if (!str_equal(name, attr.name) && !outdated)
            OXP_TRY(VEC_PUSH(memory, &changed.attrs, node->attrs.items[i]));
    }
    OXP_TRY(VEC_PUSH(memory, &changed.attrs, attr));
    node->attrs = changed.attrs;
    return OXP_OK;
}

static oxp_status rewire(oxp_node *copy, arena *memory, const variant *v)
{
    variant_kind kind = v->kind;
    value_list inputs = {0};
    for (size_t i = 0; i < copy->inputs.count; i++) {
        if (kind == VARIANT_RESIZE && i == 1)
            OXP_TRY(VEC_PUSH(memory, &inputs, (oxp_value *)NULL));
        size_t last = copy->inputs.count - 1;
        size_t from = kind == VARIANT_SWAP && i + 1 >= last ? 2 * last - 1 - i : i;
        bool replaced = kind == VARIANT_CONSTANT && i == v->slot;
        OXP_TRY(VEC_PUSH(memory, &inputs, replaced ? v->held : copy->inputs.items[from]));
    }
    copy->inputs = inputs;
    return OXP_OK;
}

oxp_status variant_apply(oxp_node **out, arena *memory, const variant *v, const oxp_node *node)
{
    oxp_node *copy = arena_copy(memory, node, sizeof *node);
    if (!copy)
        return error_memory();
    *out = copy;
    OXP_TRY(rewire(copy, memory, v));
    if (v->kind == VARIANT_RESIZE) {
        copy->op_type = str_of("Resize");
        copy->opset = 19;
        copy->schema = NULL;
    } else if (v->kind == VARIANT_ADAPTIVE) {
        copy->op_type = str_of("AdaptiveAveragePool");
        copy->attrs.count = 0;
        copy->schema = NULL;
    }
    return v->kind == VARIANT_SWAP || v->kind == VARIANT_CONSTANT ? OXP_OK
                                                                  : set_attr(copy, memory, v->attr);
}
