/* Nodes, weights and types in a line each. */
#include "diff/differ.h"

enum {
    SHOWN_INPUTS = 8,
    SHOWN_REALS = 4,
};

static void add_qualified(buffer *out, str domain, str name, str overload)
{
    buffer_add(out, domain.data, domain.size);
    buffer_puts(out, domain.size ? "::" : "");
    buffer_add(out, name.data, name.size);
    buffer_puts(out, overload.size ? ":" : "");
    buffer_add(out, overload.data, overload.size);
}

str describe_operator(differ *d, const oxp_node *node)
{
    if (!node->domain.size && !node->overload.size)
        return node->op_type;
    add_qualified(&d->text, node->domain, node->op_type, node->overload);
    return take_text(d);
}

str describe_function(differ *d, const oxp_function *function)
{
    add_qualified(&d->text, function->domain, function->name, function->overload);
    return take_text(d);
}

static void add_stored(buffer *out, const oxp_value *value)
{
    oxp_tensor *t = value_constant(value);
    if (t && dtype_is_float(t->type) && t->count > SHOWN_REALS)
        buffer_printf(out, "%s%s", dtype_name(t->type), SHAPE_OF(t));
    else if (t)
        attr_format(out, &(oxp_attr){.type = ATTR_TENSOR, .count = 1, .tensors = &t});
    else
        type_format(out, &value->type);
}

str describe_stored(differ *d, const oxp_value *value)
{
    add_stored(&d->text, value);
    return take_text(d);
}

/* A result goes by its node's name, which is what the other lines begin with. */
static void add_read(buffer *out, const oxp_value *value)
{
    if (!value) {
        buffer_putc(out, '-');
    } else if (value_is_stored(value)) {
        add_stored(out, value);
    } else {
        str name = value->producer ? node_label(value->producer) : value->name;
        buffer_add(out, name.data, name.size);
        if (value->producer && value->producer->outputs.count > 1)
            buffer_printf(out, ":%zu", value->producer_slot);
    }
}

str describe_node(differ *d, int side, const oxp_node *node)
{
    buffer *out = &d->text;
    add_qualified(out, node->domain, node->op_type, node->overload);
    buffer_putc(out, '(');
    for (size_t i = 0; i < MIN(node->inputs.count, (size_t)SHOWN_INPUTS); i++) {
        buffer_puts(out, i ? ", " : "");
        add_read(out, node->inputs.items[i]);
    }
    if (node->inputs.count > SHOWN_INPUTS)
        buffer_printf(out, ", ... %zu in all", node->inputs.count);
    buffer_putc(out, ')');
    for (size_t i = 0; i < node->attrs.count; i++) {
        const oxp_attr *attr = &node->attrs.items[i];
        if (attr_is_default(node, d->pairs.callees[side][node->id], attr))
            continue;
        buffer_printf(out, " %.*s=", STR_ARG(attr->name));
        attr_format(out, attr);
    }
    return take_text(d);
}

str describe_declared(differ *d, str info)
{
    value_type type;
    oxp_status status = parse_type(&type, d->memory, message_bytes(info, INFO_TYPE));
    if (!status)
        type_format(&d->text, &type);
    absorb(d, status); /* the loader has read it before, so only memory can fail */
    return take_text(d);
}
