/* Tidying up after the steps: dead entries, order, and the declared types that they made stale. */
#include "edit/editor.h"

#include "model/fields.h"

static bool entry_is_live(const oxp_editor *e, const oxp_graph *graph, entry_kind kind,
                          const graph_entry *entry)
{
    const oxp_value *value = entry->value;
    if (!value) /* It would come to describe a new tensor of that name. */
        return !editor_lookup(e, graph, message_bytes(entry->source, INFO_NAME));
    const value_state *state = VALUE_STATE(e, value);
    if (state->gone) /* An output stays, for validation to refuse. */
        return kind == ENTRY_OUTPUT;
    if (kind == ENTRY_INPUT)
        return value->is_input;
    if (kind == ENTRY_VALUE_INFO)
        return !state->unlisted;
    return kind == ENTRY_OUTPUT || value->initializer || value->damage;
}

/* The lists are filled anew from their own live entries, which come no later than they were. */
static oxp_status compact_graph(oxp_editor *e, oxp_graph *graph, void *context)
{
    (void)context;
    size_t kept = 0;
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (!graph->nodes.items[i]->removed)
            graph->nodes.items[kept++] = graph->nodes.items[i];
    graph->nodes.count = kept;
    graph->inputs.count = graph->outputs.count = graph->initializers.count = 0;
    for (entry_kind kind = 0; kind < ENTRY_KINDS; kind++) {
        entry_list *entries = &graph->entries[kind];
        size_t count = entries->count;
        entries->count = 0;
        for (size_t i = 0; i < count; i++) {
            graph_entry entry = entries->items[i];
            if (!entry_is_live(e, graph, kind, &entry))
                continue;
            bool rewritten = kind >= ENTRY_INITIALIZER && VALUE_STATE(e, entry.value)->rewritten;
            if (rewritten && kind == ENTRY_INITIALIZER && entry.source.size)
                entry.value->replaced = entry.source;
            OXP_TRY(graph_add_entry(graph, rewritten ? ENTRY_INITIALIZER : kind, entry.value,
                                    rewritten ? (str){0} : entry.source));
        }
    }
    return OXP_OK;
}

/* Before it is linked again, a subgraph says for itself which outer values it returns. */
static oxp_status forget_outputs(oxp_editor *e, oxp_graph *graph, void *context)
{
    (void)e, (void)context;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const value_list *captures = &graph->nodes.items[i]->captures;
        for (size_t k = 0; k < captures->count; k++)
            captures->items[k]->is_output = false;
    }
    return OXP_OK;
}

static bool any_changed(const oxp_editor *e, const value_list *values)
{
    for (size_t i = 0; i < values->count; i++)
        if (values->items[i] && VALUE_STATE(e, values->items[i])->changed)
            return true;
    return false;
}

static void make_stale(oxp_editor *e, const value_list *values, size_t first)
{
    for (size_t i = first; i < values->count; i++) {
        if (!values->items[i])
            continue;
        value_state *state = VALUE_STATE(e, values->items[i]);
        state->changed = state->stale = true;
        state->measured = state->seen = NULL;
    }
}

/* Returns whether any of the graph's outputs changes. */
static bool spread_changes(oxp_editor *e, const oxp_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const oxp_node *node = graph->nodes.items[i];
        bool fed = NODE_STATE(e, node)->changed || any_changed(e, &node->inputs) ||
                   (node->body && e->functions_changed);
        bool changes = fed;
        /* A Loop's counter and condition are always the same, and runtimes need their shapes. */
        size_t carried = node_is(node, "Loop") ? 2 : 0;
        for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);) {
            bool restarted = fed || any_changed(e, &at.graph->inputs);
            if (restarted)
                make_stale(e, &at.graph->inputs, carried);
            bool returns_change = spread_changes(e, at.graph);
            /* A loop's results are its next inputs. */
            if (returns_change && !restarted && at.graph->inputs.count > carried) {
                make_stale(e, &at.graph->inputs, carried);
                spread_changes(e, at.graph);
            }
            changes |= returns_change;
        }
        if (changes)
            make_stale(e, &node->outputs, 0);
    }
    return any_changed(e, &graph->outputs);
}

/* Nothing inside a subgraph or a function is measured, so there stale shapes just go. The node
 * that holds a subgraph gives its inputs their types, and inference finds those of its outputs. */
static oxp_status clear_inner_annotations(oxp_editor *e, oxp_graph *graph, void *context)
{
    (void)context;
    for (entry_kind kind = 0; graph != e->model->graph && kind <= ENTRY_VALUE_INFO; kind++) {
        for (size_t i = 0; i < graph->entries[kind].count; i++) {
            graph_entry *entry = &graph->entries[kind].items[i];
            oxp_value *value = entry->value;
            value_state *state = value ? VALUE_STATE(e, value) : NULL;
            if (!state || !state->stale || state->pinned)
                continue;
            if (value->graph != graph) {
                entry->source = (str){0};
                continue;
            }
            bool typed = !e->types_may_differ;
            value->type = (value_type){.rank = -1,
                                       .kind = typed ? value->type.kind : KIND_TENSOR,
                                       .optional = typed && value->type.optional,
                                       .dtype = typed ? value->type.dtype : DT_UNKNOWN};
            value->retyped = state->unlisted = true;
            state->stale = false;
        }
    }
    return OXP_OK;
}

void editor_trust_annotations(oxp_editor *e)
{
    for (size_t i = 0; i < e->values.count; i++)
        e->values.items[i].pinned = true;
}

oxp_status editor_settle(oxp_editor *e)
{
    if (!e->unsettled)
        return OXP_OK;
    OXP_TRY(editor_each_graph(e, forget_outputs, NULL));
    OXP_TRY(editor_each_graph(e, compact_graph, NULL));
    OXP_TRY(model_link(e->model));
    spread_changes(e, e->model->graph);
    for (size_t i = 0; i < e->model->functions.count; i++)
        spread_changes(e, e->model->functions.items[i].graph);
    OXP_TRY(editor_each_graph(e, clear_inner_annotations, NULL));
    OXP_TRY(editor_each_graph(e, compact_graph, NULL));
    for (size_t i = 0; i < e->values.count; i++)
        e->values.items[i].changed = false;
    for (size_t i = 0; i < e->nodes.count; i++)
        e->nodes.items[i].changed = false;
    e->unsettled = false;
    return OXP_OK;
}

oxp_status editor_doubtful_values(value_list *out, arena *memory, oxp_editor *e)
{
    OXP_TRY(editor_settle(e));
    bool *listed;
    OXP_TRY(ARENA_NEW(&listed, memory, e->values.count));
    for (entry_kind kind = ENTRY_OUTPUT; kind <= ENTRY_VALUE_INFO; kind++) {
        const entry_list *entries = &e->model->graph->entries[kind];
        for (size_t i = 0; i < entries->count; i++) {
            oxp_value *value = entries->items[i].value;
            const value_state *state = value ? VALUE_STATE(e, value) : NULL;
            if (!state || !state->stale || state->measured || listed[value->id])
                continue;
            listed[value->id] = true;
            OXP_TRY(VEC_PUSH(memory, out, value));
        }
    }
    return OXP_OK;
}

static oxp_status copy_type(value_type *out, oxp_editor *e, const value_type *type)
{
    *out = *type;
    out->source = (str){0};
    OXP_TRY(ARENA_NEW(&out->dims, EDITOR_MEMORY(e), (size_t)MAX(type->rank, 0)));
    for (int i = 0; i < type->rank; i++) {
        out->dims[i].size = type->dims[i].size;
        OXP_TRY(editor_keep_text(&out->dims[i].symbol, e, type->dims[i].symbol));
    }
    if (!type->element)
        return OXP_OK;
    OXP_TRY(ARENA_NEW(&out->element, EDITOR_MEMORY(e), 1));
    return copy_type(out->element, e, type->element);
}

oxp_status editor_copy_type(const value_type **out, oxp_editor *e, const value_type *type)
{
    value_type *kept;
    OXP_TRY(ARENA_NEW(&kept, EDITOR_MEMORY(e), 1));
    OXP_TRY(copy_type(kept, e, type));
    *out = kept;
    return OXP_OK;
}

static bool is_input_symbol(const oxp_graph *graph, str symbol)
{
    for (size_t i = 0; symbol.size && i < graph->inputs.count; i++) {
        const value_type *type = &graph->inputs.items[i]->type;
        for (int k = 0; k < type->rank; k++)
            if (str_equal(type->dims[k].symbol, symbol))
                return true;
    }
    return false;
}

/* A symbol claims nothing, unless it is an input's. */
static bool dim_is_confirmed(const oxp_graph *graph, const type_dim *declared, const type_dim *seen)
{
    if (declared->size >= 0)
        return declared->size == seen->size;
    return str_equal(declared->symbol, seen->symbol) || !is_input_symbol(graph, declared->symbol);
}

static bool is_confirmed(const oxp_value *value, const value_type *seen)
{
    const value_type *declared = &value->type;
    if (declared->kind != seen->kind || declared->dtype != seen->dtype)
        return false;
    if (declared->rank < 0)
        return declared->kind == KIND_TENSOR || !declared->element || declared->element->rank < 0;
    bool same = declared->rank == seen->rank;
    for (int i = 0; same && i < declared->rank; i++)
        same = dim_is_confirmed(value->graph, &declared->dims[i], &seen->dims[i]);
    return same;
}

/* Where a size varies in a way that has no name, the file's own symbol stays. */
static oxp_status adopt_measured(oxp_editor *e, oxp_value *value, const value_type *seen)
{
    value_type declared = value->type;
    OXP_TRY(copy_type(&value->type, e, seen));
    value->retyped = true;
    for (int i = 0; declared.rank == seen->rank && i < seen->rank; i++) {
        type_dim *dim = &value->type.dims[i];
        if (dim->size < 0 && !is_input_symbol(value->graph, dim->symbol) &&
            declared.dims[i].symbol.size && !is_input_symbol(value->graph, declared.dims[i].symbol))
            dim->symbol = declared.dims[i].symbol;
    }
    return OXP_OK;
}

static void warn_of_contradiction(const monitor *watcher, const oxp_value *value,
                                  const value_type *seen)
{
    buffer text = {0};
    type_format(&text, seen);
    monitor_warn(watcher, "the shape given for \"%.*s\" is not the one that a run shows, %s",
                 STR_ARG(value->name), buffer_text(&text));
    buffer_free(&text);
}

oxp_status editor_declare(oxp_editor *e, oxp_value *value, bool is_output, const monitor *watcher)
{
    value_state *state = VALUE_STATE(e, value);
    const value_type *seen = state->measured;
    bool confirmed = seen && is_confirmed(value, seen);
    if (state->pinned && value->type.dtype) {
        if (seen && !confirmed)
            warn_of_contradiction(watcher, value, seen);
    } else if (state->pinned && seen) {
        value->type.dtype = seen->dtype;
    } else if (!is_output && !confirmed) {
        state->unlisted = true;
        value->type = (value_type){.rank = -1};
    } else if (is_output && seen && (!confirmed || e->inputs_reshaped || value->type.rank < 0)) {
        state->unlisted = true;
        OXP_TRY(adopt_measured(e, value, seen));
    } else if (is_output && !seen && !value->type.dtype) {
        return edit_refused("the type of \"%.*s\" is not declared, and could not be measured",
                            STR_ARG(value->name));
    }
    state->unlisted |= !seen && !state->pinned;
    state->stale = false;
    return OXP_OK;
}

oxp_status editor_annotate(oxp_editor *e, const monitor *watcher)
{
    OXP_TRY(editor_settle(e));
    oxp_graph *graph = e->model->graph;
    for (entry_kind kind = ENTRY_OUTPUT; kind <= ENTRY_VALUE_INFO; kind++) {
        for (size_t i = 0; i < graph->entries[kind].count; i++) {
            oxp_value *value = graph->entries[kind].items[i].value;
            if (value && VALUE_STATE(e, value)->stale)
                OXP_TRY(editor_declare(e, value, kind == ENTRY_OUTPUT, watcher));
        }
    }
    return e->model->edited ? compact_graph(e, graph, NULL) : OXP_OK;
}
