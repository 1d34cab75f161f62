#include "report/drawing.h"

#include "model/schema.h"

enum {
    MOST_LINES = 5,
    MOST_VALUES = 8,
};

#define TIMES "\xc3\x97"

const oxp_tensor *drawing_constant(const oxp_value *value)
{
    if (value && value->producer && node_is(value->producer, "Identity") && !value->is_output)
        value = node_input(value->producer, 0);
    return value && !(value->producer && value->is_output) ? value_constant(value) : NULL;
}

bool drawing_hides(const oxp_node *node)
{
    return node->outputs.count == 1 && drawing_constant(node->outputs.items[0]);
}

size_t drawing_read_count(const oxp_node *node)
{
    return node->inputs.count + node->captures.count;
}

const oxp_value *drawing_read(const oxp_node *node, size_t at)
{
    return at < node->inputs.count ? node->inputs.items[at]
                                   : node->captures.items[at - node->inputs.count];
}

static void add_constant(buffer *out, const oxp_node *node, size_t slot, const oxp_tensor *t)
{
    const op_parameter *formal = node->schema ? schema_input(node->schema, slot) : NULL;
    if (formal)
        buffer_printf(out, "%s ", formal->name);
    else
        buffer_printf(out, "input %zu ", slot);
    bool listed =
        t->rank <= 1 && t->type != DT_STRING && t->type != DT_COMPLEX64 &&
        t->type != DT_COMPLEX128 &&
        t->count <= (dtype_is_float(t->type) && !node_is(node, "Resize") ? 1 : MOST_VALUES);
    if (!listed) {
        buffer_putc(out, '<');
        for (int axis = 0; axis < t->rank; axis++)
            buffer_printf(out, "%s%lld", axis ? TIMES : "", (long long)t->dims[axis]);
        buffer_puts(out, ">\n");
        return;
    }
    buffer_puts(out, t->rank ? "= [" : "= ");
    for (size_t i = 0; i < t->count; i++)
        buffer_printf(out, dtype_is_float(t->type) ? "%s%.4g" : "%s%.10g", i ? "," : "",
                      tensor_double_at(t, i));
    buffer_puts(out, t->rank ? "]\n" : "\n");
}

static bool all_equal(const oxp_attr *attr, int64_t value)
{
    for (size_t i = 0; attr->type == ATTR_INTS && i < attr->count; i++)
        if (attr->ints[i] != value)
            return false;
    return attr->type == ATTR_INTS;
}

/* Exporters spell out defaults, which would bury the one attribute that matters. */
static bool says_nothing(const oxp_node *node, const oxp_attr *attr)
{
    const attr_rule *rule = node->schema ? schema_attr(node->schema, attr->name) : NULL;
    if (attr->type == ATTR_GRAPH ||
        (rule && attr_equal(&node->schema->defaults[rule - node->schema->attrs], attr)))
        return true;
    if (str_is(attr->name, "dilations") || str_is(attr->name, "strides"))
        return all_equal(attr, 1);
    return str_is(attr->name, "pads") && all_equal(attr, 0);
}

static void add_attr(buffer *out, const oxp_node *node, const oxp_attr *attr)
{
    buffer value = {0};
    if (node_is(node, "Cast") && attr->type == ATTR_INT && attr->count &&
        str_is(attr->name, "to") && attr->ints[0] > 0 && attr->ints[0] < DT_COUNT)
        buffer_puts(&value, dtype_name((dtype)attr->ints[0]));
    else
        attr_format(&value, attr);
    buffer_add_printable(out, attr->name);
    buffer_puts(out, " = ");
    buffer_add_printable(out, buffer_str(&value));
    buffer_putc(out, '\n');
    out->failed |= value.failed;
    buffer_free(&value);
}

void drawing_caption(buffer *out, const oxp_node *node)
{
    size_t lines = 0;
    for (size_t i = 0; i < node->attrs.count; i++)
        if (!says_nothing(node, &node->attrs.items[i]) && lines++ < MOST_LINES)
            add_attr(out, node, &node->attrs.items[i]);
    for (size_t slot = 0; slot < node->inputs.count; slot++) {
        const oxp_tensor *t = drawing_constant(node->inputs.items[slot]);
        if (t && lines++ < MOST_LINES)
            add_constant(out, node, slot, t);
    }
    if (lines > MOST_LINES)
        buffer_printf(out, "and %zu more\n", lines - MOST_LINES);
}

void drawing_type(buffer *out, const value_type *type)
{
    if (type->kind != KIND_TENSOR) {
        buffer_puts(out, type->kind == KIND_MAP ? "map" : "sequence");
        return;
    }
    if (type->dtype && type->dtype != DT_FLOAT32)
        buffer_printf(out, "%s%s", dtype_name(type->dtype), type->rank >= 0 ? " " : "");
    if (type->rank == 0)
        buffer_puts(out, "scalar");
    for (int axis = 0; axis < type->rank; axis++) {
        const type_dim *dim = &type->dims[axis];
        buffer_puts(out, axis ? TIMES : "");
        if (dim->size >= 0)
            buffer_printf(out, "%lld", (long long)dim->size);
        else
            buffer_add_printable(out, dim->symbol.size ? dim->symbol : str_of("?"));
    }
}

oxp_status node_set_add(node_set *set, arena *memory, const oxp_node *node)
{
    if (pointer_get(&set->has, node))
        return OXP_OK;
    OXP_TRY(pointer_put(memory, &set->has, node, node));
    return VEC_PUSH(memory, &set->nodes, (oxp_node *)node);
}

static oxp_status add_before(node_set *set, arena *memory, const oxp_node *node, size_t fan)
{
    for (size_t i = 0, taken = 0; i < drawing_read_count(node) && taken < fan; i++) {
        const oxp_value *value = drawing_read(node, i);
        if (value && value->producer && !drawing_hides(value->producer)) {
            OXP_TRY(node_set_add(set, memory, value->producer));
            taken++;
        }
    }
    return OXP_OK;
}

static oxp_status add_after(node_set *set, arena *memory, const oxp_node *node, size_t fan)
{
    for (size_t i = 0; i < MIN(node->outputs.count, fan); i++) {
        const oxp_value *value = node->outputs.items[i];
        for (size_t k = 0; value && k < MIN(value->uses.count, fan); k++)
            if (!drawing_hides(value->uses.items[k].node))
                OXP_TRY(node_set_add(set, memory, value->uses.items[k].node));
    }
    return OXP_OK;
}

oxp_status node_set_add_around(node_set *set, arena *memory, const node_list *centres,
                               size_t radius, size_t fan)
{
    for (int forward = 0; forward < 2; forward++) {
        node_set reached = {0};
        for (size_t i = 0; i < centres->count; i++)
            OXP_TRY(node_set_add(&reached, memory, centres->items[i]));
        for (size_t step = 0, next = 0; step < radius && next < reached.nodes.count; step++)
            for (size_t end = reached.nodes.count; next < end; next++)
                OXP_TRY((forward ? add_after : add_before)(&reached, memory,
                                                           reached.nodes.items[next], fan));
        for (size_t i = 0; i < reached.nodes.count; i++)
            OXP_TRY(node_set_add(set, memory, reached.nodes.items[i]));
    }
    return OXP_OK;
}
