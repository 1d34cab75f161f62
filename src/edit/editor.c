#include "edit/editor.h"

#include "model/save.h"
#include "model/schema.h"
#include <stdlib.h>
#include <string.h>

static oxp_status each_graph_in(oxp_editor *e, oxp_graph *graph,
                                oxp_status (*visit)(oxp_editor *, oxp_graph *, void *),
                                void *context)
{
    OXP_TRY(visit(e, graph, context));
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const oxp_node *node = graph->nodes.items[i];
        for (subgraph_cursor at = {0}; !node->removed && node_next_subgraph(&at, node);)
            OXP_TRY(each_graph_in(e, at.graph, visit, context));
    }
    return OXP_OK;
}

oxp_status editor_each_graph(oxp_editor *e, oxp_status (*visit)(oxp_editor *, oxp_graph *, void *),
                             void *context)
{
    OXP_TRY(each_graph_in(e, e->model->graph, visit, context));
    for (size_t i = 0; i < e->model->functions.count; i++)
        OXP_TRY(each_graph_in(e, e->model->functions.items[i].graph, visit, context));
    return OXP_OK;
}

static oxp_status claim(oxp_editor *e, str_map *names, str name)
{
    size_t *holders = map_get(names, name);
    if (!holders) {
        OXP_TRY(ARENA_NEW(&holders, EDITOR_MEMORY(e), 1));
        OXP_TRY(map_put(EDITOR_MEMORY(e), names, name, holders));
    }
    ++*holders;
    return OXP_OK;
}

static void release(str_map *names, str name)
{
    size_t *holders = map_get(names, name);
    if (holders && *holders)
        --*holders;
}

static bool is_free(const str_map *names, str name)
{
    const size_t *holders = map_get(names, name);
    return !holders || !*holders;
}

bool editor_name_is_free(const oxp_editor *e, str name)
{
    return is_free(&e->value_names, name);
}

/* Calls `visit` once for each value that the graph defines. */
static oxp_status each_value(const oxp_graph *graph, oxp_status (*visit)(void *, oxp_value *),
                             void *context)
{
    for (entry_kind kind = 0; kind < ENTRY_KINDS; kind++) {
        bool defines = kind != ENTRY_OUTPUT && kind != ENTRY_VALUE_INFO;
        for (size_t i = 0; defines && i < graph->entries[kind].count; i++) {
            oxp_value *value = graph->entries[kind].items[i].value;
            if (kind == ENTRY_INPUT || !value->is_input)
                OXP_TRY(visit(context, value));
        }
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const oxp_node *node = graph->nodes.items[i];
        for (size_t k = 0; !node->removed && k < node->outputs.count; k++)
            if (node->outputs.items[k])
                OXP_TRY(visit(context, node->outputs.items[k]));
    }
    return OXP_OK;
}

static oxp_status claim_value_name(void *context, oxp_value *value)
{
    oxp_editor *e = context;
    return claim(e, &e->value_names, value->name);
}

static oxp_status claim_names(oxp_editor *e, oxp_graph *graph, void *context)
{
    (void)context;
    for (size_t i = 0; i < graph->nodes.count; i++)
        OXP_TRY(claim(e, &e->node_names, graph->nodes.items[i]->label));
    return each_value(graph, claim_value_name, e);
}

static oxp_status make_states(oxp_editor *e)
{
    e->loaded_nodes = e->model->node_count;
    while (e->values.count < e->model->value_count)
        OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), &e->values, (value_state){0}));
    while (e->nodes.count < e->model->node_count)
        OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), &e->nodes, (node_edits){0}));
    return OXP_OK;
}

oxp_status editor_new(oxp_editor **out, const oxp_model *model)
{
    *out = NULL;
    oxp_editor *e = calloc(1, sizeof *e);
    if (!e)
        return error_memory();
    oxp_status status = model_reload(&e->model, model);
    if (!status)
        status = make_states(e);
    if (!status)
        status = editor_each_graph(e, claim_names, NULL);
    if (status)
        editor_free(e);
    else
        *out = e;
    return status;
}

void editor_free(oxp_editor *e)
{
    if (!e)
        return;
    for (size_t i = 0; i < e->parts.count; i++)
        model_free(e->parts.items[i]);
    model_free(e->model);
    free(e);
}

oxp_status editor_keep_text(str *out, oxp_editor *e, str text)
{
    *out = (str){arena_copy(EDITOR_MEMORY(e), text.size ? text.data : "", text.size), text.size};
    return out->data ? OXP_OK : error_memory();
}

oxp_status editor_copy_tensor(oxp_tensor **out, oxp_editor *e, const oxp_tensor *tensor)
{
    if (tensor->kind != KIND_TENSOR || !tensor->type)
        return edit_refused("it takes a tensor, a number or a string");
    OXP_TRY(tensor_new(out, NULL, tensor->type, tensor->form, tensor->rank, tensor->dims));
    OXP_TRY(model_keep_tensor(e->model, *out));
    if (tensor->count)
        memcpy((*out)->data, tensor->data, tensor_bytes(tensor));
    return tensor->type == DT_STRING ? tensor_own_strings(*out) : OXP_OK;
}

void editor_count_changes(edit_changes *out, const oxp_editor *e)
{
    *out = (edit_changes){0};
    for (size_t id = 0; id < e->model->node_count; id++) {
        const node_edits *state = &e->nodes.items[id];
        if (id >= e->loaded_nodes)
            out->added += !state->removed;
        else if (state->removed)
            out->removed++;
        else
            out->changed += state->altered;
    }
}

void editor_note_change(oxp_editor *e, const oxp_graph *graph)
{
    e->unsettled = e->model->edited = true;
    e->functions_changed |= graph->function != NULL;
}

/* Whether the results have the element type of the first input, whatever else is changed. */
static bool keeps_element_type(const oxp_node *node)
{
    const op_parameter *input = node->schema ? schema_input(node->schema, 0) : NULL;
    const op_parameter *output = node->schema ? schema_output(node->schema, 0) : NULL;
    return input && output && input->variable && input->variable == output->variable;
}

oxp_status editor_touch(oxp_editor *e, oxp_node *node)
{
    node_edits *state = NODE_STATE(e, node);
    editor_note_change(e, node->graph);
    e->types_may_differ |= node->op_type.size && !keeps_element_type(node);
    if (!state->touched)
        OXP_TRY(node_validate_operator(&state->before, EDITOR_MEMORY(e), node));
    state->touched = state->changed = true;
    return OXP_OK;
}

oxp_status editor_touch_readers(oxp_editor *e, oxp_value *value)
{
    size_t count = editor_count_uses(value);
    for (size_t i = 0; i < count; i++)
        OXP_TRY(editor_touch(e, value->uses.items[i].node));
    VALUE_STATE(e, value)->changed = true;
    VALUE_STATE(e, value)->measured = VALUE_STATE(e, value)->seen = NULL;
    editor_note_change(e, value->graph);
    return OXP_OK;
}

oxp_value *editor_lookup(const oxp_editor *e, const oxp_graph *graph, str name)
{
    for (; graph; graph = graph->parent ? graph->parent->graph : NULL) {
        oxp_value *value = map_get(&graph->values, name);
        if (value && !VALUE_STATE(e, value)->gone && str_equal(value->name, name))
            return value;
    }
    return NULL;
}

typedef struct name_search {
    const oxp_editor *editor;
    str wanted, nearest;
    size_t distance;
} name_search;

static oxp_status consider_name(void *context, oxp_value *value)
{
    name_search *s = context;
    size_t distance = str_distance(s->wanted, value->name);
    if (!VALUE_STATE(s->editor, value)->gone && (!s->nearest.size || distance < s->distance)) {
        s->nearest = value->name;
        s->distance = distance;
    }
    return OXP_OK;
}

oxp_status editor_find(oxp_value **out, const oxp_editor *e, const oxp_graph *graph, str name)
{
    if ((*out = editor_lookup(e, graph, name)))
        return OXP_OK;
    if (!editor_name_is_free(e, name))
        return edit_refused("tensor \"%.*s\" belongs to a subgraph or a function, and cannot be "
                            "reached from outside it",
                            STR_ARG(name));
    name_search s = {e, name};
    for (; graph; graph = graph->parent ? graph->parent->graph : NULL)
        OXP_TRY(each_value(graph, consider_name, &s));
    return edit_refused("no tensor is called \"%.*s\"; the nearest is \"%.*s\"", STR_ARG(name),
                        STR_ARG(s.nearest));
}

static oxp_status fresh_name(str *out, oxp_editor *e, str_map *names, str stem, const char *suffix)
{
    buffer name = {0};
    buffer_add(&name, stem.data, stem.size);
    buffer_puts(&name, suffix);
    for (size_t plain = name.size; !name.failed && !is_free(names, buffer_str(&name));) {
        name.size = plain;
        buffer_printf(&name, "_%zu", ++e->serial);
    }
    oxp_status status = name.failed ? error_memory() : editor_keep_text(out, e, buffer_str(&name));
    buffer_free(&name);
    return status ? status : claim(e, names, *out);
}

oxp_status editor_new_value(oxp_value **out, oxp_editor *e, oxp_graph *graph, str stem,
                            const char *suffix)
{
    str name;
    OXP_TRY(fresh_name(&name, e, &e->value_names, stem, suffix));
    /* Room comes first, so that a failure cannot leave an id without its state. */
    OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), &e->values, (value_state){0}));
    OXP_TRY(graph_add_value(out, graph, name));
    editor_note_change(e, graph);
    return map_put(EDITOR_MEMORY(e), &graph->values, name, *out);
}

oxp_status editor_new_node(oxp_node **out, oxp_editor *e, oxp_graph *graph, str stem,
                           const char *suffix)
{
    str name;
    OXP_TRY(fresh_name(&name, e, &e->node_names, stem, suffix));
    OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), &e->nodes, (node_edits){0}));
    OXP_TRY(graph_add_node(out, graph));
    (*out)->name = (*out)->label = name;
    (*out)->index = SIZE_MAX;
    *NODE_STATE(e, *out) = (node_edits){.changed = true, .touched = true};
    editor_note_change(e, graph);
    return OXP_OK;
}

oxp_status editor_store(oxp_editor *e, oxp_value *value, const oxp_tensor *tensor)
{
    OXP_TRY(model_keep_tensor(e->model, tensor_ref(tensor)));
    value->initializer = (oxp_tensor *)tensor;
    OXP_TRY(value_declare(value, tensor->type, tensor->rank, tensor->dims));
    OXP_TRY(graph_add_entry(value->graph, ENTRY_INITIALIZER, value, (str){0}));
    /* Before IR version 4 every initializer is an input too. */
    bool listed = e->model->ir_version < 4 && !value->is_input;
    return listed ? graph_add_entry(value->graph, ENTRY_INPUT, value, (str){0}) : OXP_OK;
}

oxp_status editor_new_constant(oxp_value **out, oxp_editor *e, oxp_graph *graph, str stem,
                               const char *suffix, const oxp_tensor *tensor)
{
    OXP_TRY(editor_new_value(out, e, graph, stem, suffix));
    if (!graph->function && (!graph->parent || e->model->ir_version >= 4))
        return editor_store(e, *out, tensor);
    oxp_attr attr = {.name = str_of("value"), .type = ATTR_TENSOR, .count = 1};
    OXP_TRY(model_keep_tensor(e->model, tensor_ref(tensor)));
    OXP_TRY(ARENA_NEW(&attr.tensors, EDITOR_MEMORY(e), 1));
    attr.tensors[0] = (oxp_tensor *)tensor;
    oxp_node *node;
    OXP_TRY(editor_new_node(&node, e, graph, (*out)->name, "/Constant"));
    node->op_type = str_of("Constant");
    OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), &node->attrs, attr));
    OXP_TRY(node_add_output(node, *out));
    return node_bind(node);
}

oxp_status editor_new_identity(oxp_editor *e, oxp_value *source, oxp_value *target)
{
    oxp_node *node;
    OXP_TRY(editor_new_node(&node, e, target->graph, target->name, "/Identity"));
    node->op_type = str_of("Identity");
    OXP_TRY(node_add_input(node, source));
    OXP_TRY(node_add_output(node, target));
    return node_bind(node);
}

oxp_status editor_rename(oxp_editor *e, oxp_value *value, str name)
{
    arena *memory = EDITOR_MEMORY(e);
    oxp_graph *graph = value->graph;
    OXP_TRY(editor_keep_text(&name, e, name));
    OXP_TRY(claim(e, &e->value_names, name));
    OXP_TRY(map_put(memory, &graph->values, name, value));
    if (!map_get(&graph->former_names, value->name))
        OXP_TRY(map_put(memory, &graph->former_names, value->name, value));
    release(&e->value_names, value->name);
    value->name = name;
    editor_note_change(e, graph);
    return OXP_OK;
}

static oxp_status import_into(oxp_editor *e, opset_list *opsets, str domain, int version)
{
    for (size_t i = 0; i < opsets->count; i++)
        if (str_equal(opsets->items[i].domain, domain))
            return OXP_OK;
    OXP_TRY(editor_keep_text(&domain, e, domain));
    return VEC_PUSH(EDITOR_MEMORY(e), opsets, (opset_import){domain, version});
}

oxp_status editor_import(oxp_editor *e, const oxp_graph *graph, str domain, int version)
{
    int present = graph_opset(graph, domain);
    version = present ? present : version;
    oxp_function *functions = e->model->functions.items;
    if (graph->function)
        OXP_TRY(import_into(e, &functions[graph->function - functions].opsets, domain, version));
    return import_into(e, &e->model->opsets, domain, version);
}

size_t editor_count_uses(oxp_value *value)
{
    size_t kept = 0;
    for (size_t i = 0; i < value->uses.count; i++) {
        value_use use = value->uses.items[i];
        if (!use.node->removed && node_input(use.node, use.slot) == value)
            value->uses.items[kept++] = use;
    }
    return value->uses.count = kept;
}

oxp_status editor_connect(oxp_editor *e, oxp_node *node, size_t slot, oxp_value *value)
{
    if (node->inputs.items[slot] == value)
        return OXP_OK;
    OXP_TRY(editor_touch(e, node));
    if (value)
        OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), &value->uses, (value_use){node, slot}));
    node->inputs.items[slot] = value;
    NODE_STATE(e, node)->altered = true;
    if (value)
        VALUE_STATE(e, value)->added = false;
    return OXP_OK;
}

oxp_status editor_redirect(oxp_editor *e, oxp_value *from, oxp_value *to, const oxp_node *except)
{
    size_t count = from == to ? 0 : editor_count_uses(from);
    for (size_t i = 0; i < count; i++)
        if (from->uses.items[i].node != except)
            OXP_TRY(editor_connect(e, from->uses.items[i].node, from->uses.items[i].slot, to));
    return OXP_OK;
}

void editor_produce(oxp_node *node, size_t slot, oxp_value *value)
{
    oxp_value *former = node->outputs.items[slot];
    value->constant = NULL;
    if (former && former->producer == node) {
        value->constant = former->constant;
        former->producer = NULL;
        former->constant = NULL;
    }
    node->outputs.items[slot] = value;
    value->producer = node;
    value->producer_slot = slot;
}

void editor_drop_value(oxp_editor *e, oxp_value *value)
{
    if (VALUE_STATE(e, value)->gone)
        return;
    VALUE_STATE(e, value)->gone = true;
    release(&e->value_names, value->name);
    editor_note_change(e, value->graph);
}

static void drop_graph(oxp_editor *e, const oxp_graph *graph)
{
    for (entry_kind kind = 0; kind < ENTRY_KINDS; kind++) {
        for (size_t i = 0; i < graph->entries[kind].count; i++) {
            oxp_value *value = graph->entries[kind].items[i].value;
            if (value && value->graph == graph)
                editor_drop_value(e, value);
        }
    }
    for (size_t i = 0; i < graph->nodes.count; i++)
        editor_drop_node(e, graph->nodes.items[i]);
}

void editor_drop_node(oxp_editor *e, oxp_node *node)
{
    if (node->removed)
        return;
    node->removed = NODE_STATE(e, node)->removed = true;
    release(&e->node_names, node->label);
    editor_note_change(e, node->graph);
    for (size_t i = 0; i < node->outputs.count; i++) {
        oxp_value *output = node->outputs.items[i];
        if (output && output->producer == node) {
            output->producer = NULL;
            editor_drop_value(e, output);
        }
    }
    for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);)
        drop_graph(e, at.graph);
}
