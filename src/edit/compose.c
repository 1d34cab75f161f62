#include "edit/compose.h"

#include "edit/steps.h"
#include "model/schema.h"

static oxp_status add_node(composer *c, const char *op_type, oxp_value *const *inputs, size_t count)
{
    oxp_value *output;
    const char *suffix = arena_printf(EDITOR_MEMORY(c->e), "/%s", op_type);
    if (!suffix)
        return error_memory();
    OXP_TRY(editor_new_node(&c->last, c->e, c->graph, c->stem, suffix));
    OXP_TRY(editor_new_value(&output, c->e, c->graph, c->last->name, "_output"));
    c->last->op_type = str_of(op_type);
    for (size_t i = 0; i < count; i++)
        OXP_TRY(node_add_input(c->last, inputs[i]));
    OXP_TRY(node_add_output(c->last, output));
    OXP_TRY(node_bind(c->last));
    return c->made ? VEC_PUSH(EDITOR_MEMORY(c->e), c->made, c->last) : OXP_OK;
}

oxp_value *compose_all(composer *c, const char *op_type, oxp_value *const *inputs, size_t count)
{
    if (!c->status)
        c->status = add_node(c, op_type, inputs, count);
    return c->status ? NULL : node_output(c->last, 0);
}

oxp_value *compose(composer *c, const char *op_type, oxp_value *a, oxp_value *b)
{
    return compose_all(c, op_type, (oxp_value *[]){a, b}, b ? 2 : 1);
}

oxp_value *compose_cast(composer *c, oxp_value *x, dtype type)
{
    oxp_value *y = compose(c, "Cast", x, NULL);
    compose_set_ints(c, "to", 0, (int64_t[]){type}, 1);
    return y;
}

oxp_value *compose_another_result(composer *c)
{
    oxp_value *result = NULL;
    if (!c->status)
        c->status = editor_new_value(&result, c->e, c->graph, c->last->name, "_output");
    if (!c->status)
        c->status = node_add_output(c->last, result);
    return c->status ? NULL : result;
}

void compose_set_ints(composer *c, const char *name, int rank, const int64_t *values, int64_t count)
{
    oxp_tensor *list = NULL;
    if (!c->status)
        c->status = tensor_view(&list, NULL, values, DT_INT64, FORM_WIDE, rank, &count);
    if (!c->status)
        c->status = edit_set_attr_tensor(c->e, c->last, str_of(name), list);
    tensor_unref(list);
}

void compose_set_text(composer *c, const char *name, const char *text)
{
    if (!c->status)
        c->status = edit_set_attr_text(c->e, c->last, str_of(name), text);
}

oxp_value *compose_constant(composer *c, const oxp_tensor *tensor)
{
    oxp_value *value = NULL;
    if (!c->status)
        c->status = editor_new_constant(&value, c->e, c->graph, c->stem, "/constant", tensor);
    return c->status ? NULL : value;
}

oxp_value *compose_blank(oxp_tensor **tensor, composer *c, dtype type, int rank,
                         const int64_t *dims)
{
    if (c->status || (c->status = tensor_new(tensor, NULL, type, FORM_WIDE, rank, dims)))
        return NULL;
    oxp_value *value = compose_constant(c, *tensor);
    tensor_unref(*tensor);
    return value;
}

oxp_value *compose_number(composer *c, dtype type, double number)
{
    oxp_tensor *t = NULL;
    oxp_value *value = compose_blank(&t, c, type, 0, NULL);
    if (value && dtype_is_float(type))
        t->f[0] = dtype_round(type, number);
    else if (value)
        t->i[0] = double_to_int(number);
    return value;
}

oxp_value *compose_ints(composer *c, const int64_t *values, size_t count)
{
    oxp_tensor *t = NULL;
    oxp_value *value = compose_blank(&t, c, DT_INT64, 1, (int64_t[]){(int64_t)count});
    for (size_t i = 0; value && i < count; i++)
        t->i[i] = values[i];
    return value;
}

void compose_copy_attrs(composer *c, const oxp_node *from)
{
    for (size_t i = 0; !c->status && i < from->attrs.count; i++) {
        const oxp_attr *attr = &from->attrs.items[i];
        if (attr_element_type(attr->type) &&
            (!c->last->schema || schema_attr(c->last->schema, attr->name)))
            c->status = VEC_PUSH(EDITOR_MEMORY(c->e), &c->last->attrs, *attr);
    }
}
