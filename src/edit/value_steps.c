/* The steps that name a tensor. */
#include "edit/steps.h"

#include <string.h>

typedef struct namesakes {
    str name;
    value_list values;
} namesakes;

static oxp_status add_namesake(oxp_editor *e, oxp_graph *graph, void *context)
{
    namesakes *found = context;
    oxp_value *value = editor_lookup(e, graph, found->name);
    return value && value->graph == graph ? VEC_PUSH(EDITOR_MEMORY(e), &found->values, value)
                                          : OXP_OK;
}

static oxp_status find_all(value_list *out, oxp_editor *e, str name)
{
    namesakes found = {name};
    OXP_TRY(add_namesake(e, e->model->graph, &found));
    if (!found.values.count)
        OXP_TRY(editor_each_graph(e, add_namesake, &found));
    *out = found.values;
    oxp_value *none;
    return out->count ? OXP_OK : editor_find(&none, e, e->model->graph, name);
}

oxp_status edit_rename(oxp_editor *e, str old_name, str new_name)
{
    value_list values;
    OXP_TRY(find_all(&values, e, old_name));
    if (str_equal(old_name, new_name))
        return OXP_OK;
    if (!new_name.size)
        return edit_refused("the new name is empty");
    if (!editor_name_is_free(e, new_name))
        return edit_refused("another tensor is called \"%.*s\" already", STR_ARG(new_name));
    for (size_t i = 0; i < values.count; i++)
        OXP_TRY(editor_rename(e, values.items[i], new_name));
    return OXP_OK;
}

oxp_status edit_rewire(oxp_editor *e, str old_name, str new_name)
{
    value_list values;
    OXP_TRY(find_all(&values, e, old_name));
    for (size_t i = 0; i < values.count; i++) {
        oxp_value *from = values.items[i], *to;
        OXP_TRY(editor_find(&to, e, from->graph, new_name));
        if (!editor_count_uses(from))
            return edit_refused("no node reads \"%.*s\"", STR_ARG(old_name));
        e->types_may_differ |= from->type.dtype != to->type.dtype;
        OXP_TRY(editor_redirect(e, from, to, to->producer));
    }
    return OXP_OK;
}

oxp_status edit_set_constant(oxp_editor *e, oxp_value *value, const oxp_tensor *tensor)
{
    oxp_node *producer = value->producer;
    if (producer && !node_is(producer, "Constant"))
        return edit_refused("\"%.*s\" is no weight: %.*s \"%.*s\" computes it",
                            STR_ARG(value->name), STR_ARG(producer->op_type),
                            STR_ARG(producer->label));
    if (!producer && value->is_input && value->graph != e->model->graph)
        return edit_refused("\"%.*s\" is no weight: it is an input of a subgraph or a function",
                            STR_ARG(value->name));
    OXP_TRY(editor_touch_readers(e, value));
    e->types_may_differ |= value->type.dtype && value->type.dtype != tensor->type;
    if (producer) {
        producer->attrs.count = 0;
        producer->damage = NULL;
        return edit_set_attr_tensor(e, producer, str_of("value"), tensor);
    }
    value->retyped = true;
    if (!value->initializer && !value->damage) {
        if (value->is_input)
            OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), &e->frozen, value));
        value->is_input &= e->model->ir_version < 4;
        return editor_store(e, value, tensor);
    }
    OXP_TRY(model_keep_tensor(e->model, tensor_ref(tensor)));
    value->initializer = (oxp_tensor *)tensor;
    value->damage = NULL;
    VALUE_STATE(e, value)->rewritten = true;
    return value_declare(value, tensor->type, tensor->rank, tensor->dims);
}

/* float64 and int64 are what NumPy makes by default, not what the user chose. */
static oxp_status replace_weight(oxp_editor *e, oxp_value *value, const oxp_tensor *tensor,
                                 const monitor *watcher)
{
    dtype type = value_constant(value) ? value_constant(value)->type : value->type.dtype;
    bool by_default = (tensor->type == DT_FLOAT64 && dtype_is_float(type)) ||
                      (tensor->type == DT_INT64 && dtype_is_integer(type));
    if (!by_default || type == tensor->type)
        return edit_set_constant(e, value, tensor);
    oxp_tensor *converted;
    OXP_TRY(tensor_convert(&converted, tensor, type));
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && tensor->type == DT_INT64 && i < tensor->count; i++)
        if (tensor_int_at(tensor, i) != tensor_int_at(converted, i))
            status = edit_refused("the values do not fit %s, the type of \"%.*s\"",
                                  dtype_name(type), STR_ARG(value->name));
    if (!status) {
        monitor_warn(watcher, "the new values of \"%.*s\" are converted from %s to %s",
                     STR_ARG(value->name), dtype_name(tensor->type), dtype_name(type));
        status = edit_set_constant(e, value, converted);
    }
    tensor_unref(converted);
    return status;
}

oxp_status edit_set_weight(oxp_editor *e, str name, const oxp_tensor *tensor,
                           const monitor *watcher)
{
    if (tensor->kind != KIND_TENSOR || !tensor->type || !name.size)
        return edit_refused("a weight is a named tensor with a type and a shape");
    oxp_graph *graph = e->model->graph;
    if (editor_name_is_free(e, name) && !editor_lookup(e, graph, name)) {
        oxp_value *value;
        OXP_TRY(editor_new_constant(&value, e, graph, name, "", tensor));
        VALUE_STATE(e, value)->added = true;
        return OXP_OK;
    }
    value_list values;
    OXP_TRY(find_all(&values, e, name));
    for (size_t i = 0; i < values.count; i++)
        OXP_TRY(replace_weight(e, values.items[i], tensor, watcher));
    return OXP_OK;
}

static oxp_status read_dim(type_dim *out, str word)
{
    while (word.size && word.data[0] == ' ')
        word = (str){word.data + 1, word.size - 1};
    *out = (type_dim){-1};
    if (str_is(word, "?") || str_is(word, "-1"))
        return OXP_OK;
    if (word.size && !strchr("0123456789-+.", word.data[0])) {
        out->symbol = word;
        return OXP_OK;
    }
    if (str_to_int(&out->size, word) && out->size >= 0 && (size_t)out->size <= MAX_ELEMENTS)
        return OXP_OK;
    return edit_refused("\"%.*s\" is not a size, a name or ?; write the shape as in 1,3,H,W",
                        STR_ARG(word));
}

static oxp_status read_shape(value_type *out, oxp_editor *e, str text)
{
    if (text.size >= 2 && text.data[0] == '[' && text.data[text.size - 1] == ']')
        text = (str){text.data + 1, text.size - 2};
    OXP_TRY(editor_keep_text(&text, e, text));
    OXP_TRY(ARENA_NEW(&out->dims, EDITOR_MEMORY(e), MAX_RANK));
    const char *separators = strspn(text.data, "0123456789x") == text.size ? "x" : ",";
    out->rank = 0;
    for (size_t at = 0; text.size && at <= text.size; at++) {
        if (out->rank == MAX_RANK)
            return error_new(OXP_E_LIMIT, "a shape has at most %d axes", MAX_RANK);
        size_t size = strcspn(text.data + at, separators);
        OXP_TRY(read_dim(&out->dims[out->rank++], (str){text.data + at, size}));
        at += size;
    }
    return OXP_OK;
}

static bool has_value_info(const oxp_value *value)
{
    const entry_list *infos = &value->graph->entries[ENTRY_VALUE_INFO];
    for (size_t i = 0; i < infos->count; i++)
        if (infos->items[i].value == value)
            return true;
    return false;
}

static oxp_status declare_shape(oxp_editor *e, oxp_value *value, const value_type *shape)
{
    if (value_constant(value))
        return edit_refused("\"%.*s\" is a weight, which has the shape of its data",
                            STR_ARG(value->name));
    if (value->type.kind != KIND_TENSOR)
        return edit_refused("\"%.*s\" is not a tensor", STR_ARG(value->name));
    editor_note_change(e, value->graph);
    if (value->is_input)
        OXP_TRY(editor_touch_readers(e, value));
    else if (!value->is_output && !has_value_info(value))
        OXP_TRY(graph_add_entry(value->graph, ENTRY_VALUE_INFO, value, (str){0}));
    e->inputs_reshaped |= value->is_input;
    value->type.rank = shape->rank;
    value->type.dims = shape->dims;
    value->retyped = true;
    value_state *state = VALUE_STATE(e, value);
    state->pinned = true;
    state->unlisted = false;
    state->stale = !value->is_input;
    return OXP_OK;
}

oxp_status edit_set_shape(oxp_editor *e, str name, str shape)
{
    value_list values;
    value_type type;
    OXP_TRY(find_all(&values, e, name));
    OXP_TRY(read_shape(&type, e, shape));
    for (size_t i = 0; i < values.count; i++)
        OXP_TRY(declare_shape(e, values.items[i], &type));
    return OXP_OK;
}

static size_t output_position(const oxp_graph *graph, const oxp_value *value)
{
    const entry_list *outputs = &graph->entries[ENTRY_OUTPUT];
    size_t i = value->is_output ? 0 : outputs->count;
    while (i < outputs->count && outputs->items[i].value != value)
        i++;
    return i;
}

oxp_status edit_add_output(oxp_editor *e, str name)
{
    oxp_graph *graph = e->model->graph;
    oxp_value *value;
    OXP_TRY(editor_find(&value, e, graph, name));
    if (output_position(graph, value) < graph->entries[ENTRY_OUTPUT].count)
        return edit_refused("\"%.*s\" is an output already", STR_ARG(name));
    editor_note_change(e, graph);
    VALUE_STATE(e, value)->stale |= !value->is_input && !value->initializer;
    return graph_add_entry(graph, ENTRY_OUTPUT, value, (str){0});
}

oxp_status edit_drop_output(oxp_editor *e, str name)
{
    oxp_graph *graph = e->model->graph;
    entry_list *outputs = &graph->entries[ENTRY_OUTPUT];
    oxp_value *value;
    OXP_TRY(editor_find(&value, e, graph, name));
    size_t kept = output_position(graph, value);
    if (kept == outputs->count)
        return edit_refused("\"%.*s\" is not an output", STR_ARG(name));
    for (size_t i = kept; i < outputs->count; i++)
        if (outputs->items[i].value != value)
            outputs->items[kept++] = outputs->items[i];
    outputs->count = kept;
    value->is_output = false;
    editor_note_change(e, graph);
    /* A subgraph may return it too, which settling finds out. */
    return editor_settle(e);
}
