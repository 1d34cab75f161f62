/* The steps that change one node. */
#include "edit/steps.h"

#include "edit/attr_text.h"
#include "model/fields.h"
#include "model/schema.h"
#include <string.h>

#define MAX_INPUT_SLOT 65535

/* Turns a value into the type that its operator wants, where nothing is lost. */
static oxp_status coerce(oxp_attr *attr, arena *memory, attr_type wanted)
{
    dtype has = attr_element_type(attr->type), wants = attr_element_type(wanted);
    bool widens = has == DT_INT64 && wants == DT_FLOAT32;
    bool fits = widens || (has && has == wants);
    bool empty_list = !attr->count && wants && attr_is_list(wanted);
    if (!(fits || empty_list) || (!attr_is_list(wanted) && attr->count != 1))
        return OXP_OK;
    if (widens) {
        double *reals;
        OXP_TRY(ARENA_NEW(&reals, memory, attr->count));
        for (size_t i = 0; i < attr->count; i++)
            reals[i] = dtype_round(DT_FLOAT32, (double)attr->ints[i]);
        attr->floats = reals;
    }
    attr->type = wanted;
    return OXP_OK;
}

static oxp_status name_operator(oxp_editor *e, oxp_node *node, str operator_name)
{
    OXP_TRY(editor_keep_text(&operator_name, e, operator_name));
    const char *mark = strstr(operator_name.data, "::");
    size_t domain_size = mark ? (size_t)(mark - operator_name.data) : 0;
    str op_type = mark ? str_of(mark + 2) : operator_name;
    if (!op_type.size)
        return edit_refused("it takes an operator, such as Relu or com.microsoft::Gelu");
    str domain = domain_normal((str){operator_name.data, domain_size});
    const op_row *first = schema_first_row(domain, op_type);
    if (domain.size)
        OXP_TRY(editor_import(e, node->graph, domain, first ? first->since : 1));
    node->op_type = op_type;
    node->domain = domain;
    node->overload = (str){0};
    node->body = NULL;
    NODE_STATE(e, node)->retargeted = NODE_STATE(e, node)->altered = true;
    OXP_TRY(node_bind(node));
    /* A call of a local function needs its body, which only loading gives it. */
    e->functions_changed |= !node->schema && e->model->functions.count;
    return editor_touch(e, node);
}

oxp_status edit_set_op(oxp_editor *e, oxp_node *node, str operator_name)
{
    OXP_TRY(editor_touch(e, node));
    OXP_TRY(name_operator(e, node, operator_name));
    for (size_t i = 0; node->schema && i < node->attrs.count; i++) {
        oxp_attr *attr = &node->attrs.items[i];
        const attr_rule *rule = schema_attr(node->schema, attr->name);
        if (rule && !attr->source.size)
            OXP_TRY(coerce(attr, EDITOR_MEMORY(e), rule->type));
    }
    return OXP_OK;
}

static oxp_attr *own_attr(const oxp_node *node, str name)
{
    for (size_t i = 0; i < node->attrs.count; i++)
        if (str_equal(node->attrs.items[i].name, name))
            return &node->attrs.items[i];
    return NULL;
}

static attr_type wanted_type(const oxp_node *node, str name)
{
    const attr_rule *rule = node->schema ? schema_attr(node->schema, name) : NULL;
    const oxp_attr *own = own_attr(node, name);
    return rule ? rule->type : own && own->source.size ? own->type : ATTR_UNDEFINED;
}

bool edit_attr_takes_tensor(const oxp_node *node, str name)
{
    return wanted_type(node, name) == ATTR_TENSOR;
}

/* What reads a Constant depends on its value, so those nodes are touched before it changes. */
static oxp_status prepare(oxp_editor *e, oxp_node *node, const oxp_attr *old)
{
    if (old && (old->type == ATTR_GRAPH || old->type == ATTR_GRAPHS))
        return edit_refused("%.*s is a subgraph; select the nodes in it instead",
                            STR_ARG(old->name));
    e->functions_changed |= node->body != NULL;
    NODE_STATE(e, node)->altered = true;
    if (node_is(node, "Constant") && node_output(node, 0))
        OXP_TRY(editor_touch_readers(e, node_output(node, 0)));
    return editor_touch(e, node);
}

static oxp_status put_attr(oxp_editor *e, oxp_node *node, str name, oxp_attr attr)
{
    if (!name.size)
        return edit_refused("the attribute has no name");
    oxp_attr *own = own_attr(node, name);
    OXP_TRY(editor_keep_text(&attr.name, e, name));
    OXP_TRY(prepare(e, node, own));
    if (own) {
        attr.replaced = own->source.size ? own->source : own->replaced;
        *own = attr;
    } else {
        OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), &node->attrs, attr));
    }
    return node_bind(node);
}

oxp_status edit_set_attr_text(oxp_editor *e, oxp_node *node, str name, const char *text)
{
    attr_type type = wanted_type(node, name);
    dtype element = dtype_from_name(str_of(text));
    if (type == ATTR_INT && element && !(text = arena_printf(EDITOR_MEMORY(e), "%d", element)))
        return error_memory();
    oxp_attr attr;
    oxp_status status = attr_from_text(&attr, EDITOR_MEMORY(e), type, text);
    if (error_is(status, OXP_E_ARGUMENT) && !node->schema) {
        oxp_error_free(status);
        status = attr_from_text(&attr, EDITOR_MEMORY(e), ATTR_UNDEFINED, text);
    }
    return status ? status : put_attr(e, node, name, attr);
}

static oxp_status list_of_tensor(oxp_attr *out, oxp_editor *e, const oxp_tensor *t)
{
    dtype_class kind = dtype_class_of(t->type);
    attr_type single = kind == CLASS_FLOAT    ? ATTR_FLOAT
                       : kind == CLASS_STRING ? ATTR_STRING
                                              : ATTR_INT;
    void *items = arena_alloc(EDITOR_MEMORY(e), t->count, dtype_wide_size(t->type));
    if (!items)
        return error_memory();
    tensor_read(items, t, 0, t->count);
    if (kind == CLASS_FLOAT)
        dtype_round_all(DT_FLOAT32, items, t->count);
    for (size_t i = 0; kind == CLASS_STRING && i < t->count; i++)
        OXP_TRY(editor_keep_text((str *)items + i, e, ((str *)items)[i]));
    attr_type type = t->rank ? (attr_type)(single + ATTR_FLOATS - ATTR_FLOAT) : single;
    *out = (oxp_attr){.type = type, .count = t->count, .strings = items};
    return OXP_OK;
}

oxp_status edit_set_attr_tensor(oxp_editor *e, oxp_node *node, str name, const oxp_tensor *value)
{
    if (value->kind != KIND_TENSOR || !value->type)
        return edit_refused("an attribute holds numbers, strings or a tensor");
    attr_type wanted = wanted_type(node, name);
    oxp_attr attr = {.type = ATTR_TENSOR, .count = 1};
    if (wanted == ATTR_TENSOR || value->rank > 1 || dtype_class_of(value->type) == CLASS_COMPLEX) {
        OXP_TRY(ARENA_NEW(&attr.tensors, EDITOR_MEMORY(e), 1));
        OXP_TRY(model_keep_tensor(e->model, attr.tensors[0] = tensor_ref(value)));
    } else {
        OXP_TRY(list_of_tensor(&attr, e, value));
        if (attr.type == ATTR_STRING && wanted == ATTR_INT)
            return edit_set_attr_text(e, node, name, attr.strings[0].data);
        OXP_TRY(coerce(&attr, EDITOR_MEMORY(e), wanted));
    }
    return put_attr(e, node, name, attr);
}

oxp_status edit_unset_attr(bool *known, oxp_editor *e, oxp_node *node, str name)
{
    *known |= own_attr(node, name) || (node->schema && schema_attr(node->schema, name));
    for (oxp_attr *own; (own = own_attr(node, name));) {
        OXP_TRY(prepare(e, node, own));
        size_t after = --node->attrs.count - (size_t)(own - node->attrs.items);
        memmove(own, own + 1, after * sizeof *own);
        OXP_TRY(node_bind(node));
    }
    return OXP_OK;
}

oxp_status edit_set_input(oxp_editor *e, oxp_node *node, size_t slot, str name)
{
    if (slot > MAX(node->inputs.count, MAX_INPUT_SLOT))
        return edit_refused("there is no input %zu", slot);
    oxp_value *value = NULL;
    if (name.size)
        OXP_TRY(editor_find(&value, e, node->graph, name));
    const oxp_value *former = node_input(node, slot);
    e->types_may_differ |= value && former && value->type.dtype && former->type.dtype &&
                           value->type.dtype != former->type.dtype;
    e->functions_changed |= node->body != NULL;
    OXP_TRY(editor_touch(e, node));
    while (node->inputs.count <= slot)
        OXP_TRY(node_add_input(node, NULL));
    OXP_TRY(editor_connect(e, node, slot, value));
    while (!value && node->inputs.count && !node->inputs.items[node->inputs.count - 1])
        node->inputs.count--;
    return OXP_OK;
}

static bool is_needed(oxp_value *value)
{
    return value && (value->is_output || editor_count_uses(value));
}

static oxp_value *passed_input(const oxp_node *node)
{
    for (size_t i = 0; i < node->inputs.count; i++)
        if (node->inputs.items[i] && !value_constant(node->inputs.items[i]))
            return node->inputs.items[i];
    return node_input(node, 0);
}

/* An output keeps its name: the producer of `source` takes it over, or else an Identity makes it.
 */
static oxp_status hand_over_output(oxp_editor *e, oxp_node *node, oxp_value *source,
                                   oxp_value *output)
{
    oxp_node *producer = source->producer;
    bool can_take =
        producer && producer != node && source->graph == output->graph && !source->is_output;
    if (!can_take)
        return editor_new_identity(e, source, output);
    OXP_TRY(editor_touch(e, producer));
    OXP_TRY(editor_redirect(e, source, output, node));
    editor_produce(producer, source->producer_slot, output);
    editor_drop_value(e, source);
    return OXP_OK;
}

oxp_status edit_remove(oxp_editor *e, oxp_node *node)
{
    for (size_t i = 1; i < node->outputs.count; i++)
        if (is_needed(node->outputs.items[i]))
            return edit_refused("its output \"%.*s\" is in use, and only the first can be bypassed",
                                STR_ARG(node->outputs.items[i]->name));
    oxp_value *output = node_output(node, 0), *source = passed_input(node);
    if (is_needed(output) && !source)
        return edit_refused("its output \"%.*s\" is in use, and it has no input to take its place",
                            STR_ARG(output->name));
    OXP_TRY(editor_touch(e, node));
    if (is_needed(output))
        OXP_TRY(output->is_output ? hand_over_output(e, node, source, output)
                                  : editor_redirect(e, output, source, node));
    editor_drop_node(e, node);
    return OXP_OK;
}

oxp_status edit_insert_after(oxp_node **out, oxp_editor *e, oxp_node *node, str operator_name)
{
    oxp_value *output = node_output(node, 0), *fresh;
    if (!output)
        return edit_refused("it has no output to insert after");
    OXP_TRY(editor_new_node(out, e, node->graph, node->name.size ? node->name : output->name,
                            "/inserted"));
    oxp_status status = name_operator(e, *out, operator_name);
    if (status) {
        editor_drop_node(e, *out);
        return status;
    }
    /* A tensor keeps its name, unless the name is promised to a graph's output. */
    OXP_TRY(editor_new_value(&fresh, e, node->graph, output->name,
                             output->is_output ? "/before" : "/after"));
    if (output->is_output)
        editor_produce(node, 0, fresh);
    else
        OXP_TRY(editor_redirect(e, output, fresh, NULL));
    OXP_TRY(node_add_input(*out, output->is_output ? fresh : output));
    return node_add_output(*out, output->is_output ? output : fresh);
}
