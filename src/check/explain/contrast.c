#include "check/explain/contrast.h"

#include "check/limits/similarity.h"
#include "tensor/stats.h"
#include <math.h>
#include <string.h>

enum {
    MOST_LISTED = 6
};

static void start_point(buffer *out)
{
    if (out->size)
        buffer_puts(out, "; ");
}

static void put_setting(buffer *out, const oxp_attr *attr)
{
    if (attr)
        attr_format(out, attr);
    else
        buffer_puts(out, "not set");
}

/* Padding of 0 and steps of 1 are what an absent list means. */
static bool says_nothing(const oxp_attr *attr)
{
    if (!attr || str_is(attr->name, "kernel_shape"))
        return true;
    bool steps = str_is(attr->name, "strides") || str_is(attr->name, "dilations");
    bool neutral = attr->type == ATTR_INTS && (steps || str_is(attr->name, "pads"));
    for (size_t i = 0; neutral && i < attr->count; i++)
        neutral = attr->ints[i] == steps;
    return neutral;
}

static bool spells(const oxp_node *node, str name)
{
    for (size_t i = 0; i < node->attrs.count; i++)
        if (str_equal(node->attrs.items[i].name, name))
            return true;
    return false;
}

static void contrast_attributes(buffer *out, const oxp_node *ours, const oxp_node *theirs)
{
    for (size_t i = 0; i < ours->attrs.count + theirs->attrs.count; i++) {
        bool own = i < ours->attrs.count;
        str name =
            own ? ours->attrs.items[i].name : theirs->attrs.items[i - ours->attrs.count].name;
        char key[64] = "";
        if (!name.size || name.size >= sizeof key || (!own && spells(ours, name)))
            continue;
        memcpy(key, name.data, name.size);
        const oxp_attr *a = node_attr(ours, key), *b = node_attr(theirs, key);
        if (a && b ? attr_equal(a, b) || a->type == ATTR_GRAPH : says_nothing(a) && says_nothing(b))
            continue;
        start_point(out);
        buffer_printf(out, "%s is ", key);
        put_setting(out, a);
        buffer_puts(out, " here and ");
        put_setting(out, b);
        buffer_puts(out, " in the reference");
    }
}

static void put_values(buffer *out, const oxp_tensor *t)
{
    for (size_t i = 0; i < t->count; i++)
        buffer_printf(out, "%s%.7g", i ? "," : t->count > 1 ? "[" : "", tensor_double_at(t, i));
    buffer_puts(out, t->count > 1 ? "]" : "");
}

/* The factor that brings `b` nearest to `a`, and how much of the difference is left after it. */
static double best_factor(double *unexplained, const oxp_tensor *a, const oxp_tensor *b)
{
    double ab = 0, bb = 0, before = 0, after = 0;
    for (size_t i = 0; i < a->count; i++) {
        double y = tensor_double_at(b, i);
        ab += tensor_double_at(a, i) * y;
        bb += y * y;
    }
    double factor = ab / bb;
    for (size_t i = 0; i < a->count; i++) {
        double x = tensor_double_at(a, i), y = tensor_double_at(b, i);
        before += (x - y) * (x - y);
        after += (x - factor * y) * (x - factor * y);
    }
    *unexplained = sqrt(after / before);
    return factor;
}

static void contrast_weight(buffer *out, const oxp_value *value, const oxp_tensor *a,
                            const oxp_tensor *b)
{
    if (!tensor_holds_numbers(a) || !tensor_holds_numbers(b))
        return;
    tensor_distance distance = tensor_distance_between(a, b);
    double rounding = 8 * fmax(dtype_roundoff(a->type), dtype_roundoff(b->type)), unexplained;
    if (distance.relative_rms <= rounding)
        return;
    start_point(out);
    buffer_printf(out, "\"%.*s\" ", STR_ARG(value->name));
    if (a->count && b->count && a->count <= 8 && b->count <= 8) {
        buffer_puts(out, "is ");
        put_values(out, a);
        buffer_puts(out, " here and ");
        put_values(out, b);
        buffer_puts(out, " in the reference");
    } else if (a->count != b->count) {
        buffer_printf(out, "has the shape %s here and %s in the reference", SHAPE_OF(a),
                      SHAPE_OF(b));
    } else {
        double factor = best_factor(&unexplained, a, b);
        if (unexplained < 0.02)
            buffer_printf(out, "is the reference's times %.6g", factor);
        else
            buffer_printf(out, "differs from the reference's in %zu of %zu values, by up to %.3g",
                          distance.differing, a->count, distance.max_abs);
    }
}

static void contrast_inputs(buffer *out, const contrast_side *ours, const oxp_node *a,
                            const contrast_side *theirs, const oxp_node *b, bool alike)
{
    const oxp_tensor *first = frame_get(ours->values, node_input(a, 0));
    const oxp_tensor *second = frame_get(ours->values, node_input(a, 1));
    const oxp_tensor *other_first = frame_get(theirs->values, node_input(b, 0));
    const oxp_tensor *other_second = frame_get(theirs->values, node_input(b, 1));
    if (alike && tensor_gap(first, other_first) > 1e-3 && tensor_gap(first, other_second) < 1e-4 &&
        tensor_gap(second, other_first) < 1e-4) {
        start_point(out);
        buffer_puts(out, "its operands are in the other order in the reference");
        return;
    }
    for (size_t i = 0; i < MIN(a->inputs.count, b->inputs.count); i++) {
        const oxp_value *x = a->inputs.items[i], *y = b->inputs.items[i];
        const oxp_tensor *own = frame_get(ours->values, x), *other = frame_get(theirs->values, y);
        if (own && other && !roles_have(ours->roles, x, ROLE_DATA) &&
            !roles_have(theirs->roles, y, ROLE_DATA) &&
            (alike || (own->count == 1 && other->count == 1)))
            contrast_weight(out, x, own, other);
    }
    if (alike && a->opset == b->opset && a->inputs.count != b->inputs.count) {
        start_point(out);
        buffer_printf(out, "it has %zu inputs here and %zu in the reference", a->inputs.count,
                      b->inputs.count);
    }
}

static void put_operators(buffer *out, const window *w)
{
    for (size_t i = 0; i < MIN(w->count, MOST_LISTED); i++)
        buffer_printf(out, "%s%.*s", i ? " + " : "", STR_ARG(w->nodes[i]->op_type));
    buffer_puts(out, w->count > MOST_LISTED ? " + ..." : w->count ? "" : "nothing");
}

void contrast_regions(buffer *out, const contrast_side *ours, const contrast_side *theirs)
{
    const window *a = ours->nodes, *b = theirs->nodes;
    bool alike = a->count == b->count;
    for (size_t i = 0; alike && i < a->count; i++)
        alike = str_equal(a->nodes[i]->op_type, b->nodes[i]->op_type);
    if (!alike) {
        put_operators(out, a);
        buffer_puts(out, " here is ");
        put_operators(out, b);
        buffer_puts(out, " in the reference");
    }
    /* Weights that a neighbour was folded into differ for that reason alone. */
    for (size_t i = 0, k = 0; i < MIN(a->count, MOST_LISTED); i++) {
        size_t match = k;
        while (match < b->count && !str_equal(a->nodes[i]->op_type, b->nodes[match]->op_type))
            match++;
        if (match == b->count)
            continue;
        contrast_attributes(out, a->nodes[i], b->nodes[match]);
        contrast_inputs(out, ours, a->nodes[i], theirs, b->nodes[match], alike);
        k = match + 1;
    }
}
