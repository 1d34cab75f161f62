/* Keeping only what some outputs need. */
#include "edit/steps.h"

#define NAMED_IN_ERROR 8

static void mark_all(bool *marks, const value_list *values)
{
    for (size_t i = 0; i < values->count; i++)
        if (values->items[i])
            marks[values->items[i]->id] = true;
}

static bool any_marked(const bool *marks, const value_list *values)
{
    for (size_t i = 0; i < values->count; i++)
        if (values->items[i] && marks[values->items[i]->id])
            return true;
    return false;
}

static void prune_graph(oxp_editor *e, const oxp_graph *graph, bool *needed)
{
    mark_all(needed, &graph->outputs);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        oxp_node *node = graph->nodes.items[i];
        if (!any_marked(needed, &node->outputs)) {
            editor_drop_node(e, node);
            continue;
        }
        mark_all(needed, &node->inputs);
        for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);)
            prune_graph(e, at.graph, needed);
    }
    for (entry_kind kind = ENTRY_INITIALIZER; kind < ENTRY_KINDS; kind++) {
        for (size_t i = 0; i < graph->entries[kind].count; i++) {
            oxp_value *value = graph->entries[kind].items[i].value;
            /* A subgraph's inputs go by position; a new weight that nothing reads is a typo. */
            bool stays = (value->is_input && graph->parent) || VALUE_STATE(e, value)->added;
            if (!needed[value->id] && !stays)
                editor_drop_value(e, value);
        }
    }
}

oxp_status edit_prune(oxp_editor *e)
{
    OXP_TRY(editor_settle(e));
    if (!graph_is_acyclic(e->model->graph))
        return error_new(OXP_E_INVALID, "the graph has a cycle");
    bool *needed;
    OXP_TRY(ARENA_NEW(&needed, EDITOR_MEMORY(e), e->values.count));
    prune_graph(e, e->model->graph, needed);
    for (size_t i = 0; i < e->model->functions.count; i++)
        prune_graph(e, e->model->functions.items[i].graph, needed);
    return editor_settle(e);
}

/* Marks by value id. */
typedef struct cut_plan {
    const oxp_graph *graph;
    bool *is_from;
    bool *below;   /* depends on a tensor of `from`, or is one */
    bool *outside; /* depends on an input of the model, by a way that passes none of `from` */
    bool *needed;
} cut_plan;

static bool must_be_fed(const oxp_value *value)
{
    return value->is_input && !value->initializer && !value->damage;
}

static void spread_down(const cut_plan *p)
{
    for (size_t i = 0; i < p->graph->inputs.count; i++) {
        const oxp_value *input = p->graph->inputs.items[i];
        p->outside[input->id] = must_be_fed(input) && !p->is_from[input->id];
    }
    for (size_t i = 0; i < p->graph->nodes.count; i++) {
        const oxp_node *node = p->graph->nodes.items[i];
        bool outside =
            any_marked(p->outside, &node->inputs) || any_marked(p->outside, &node->captures);
        if (any_marked(p->below, &node->inputs) || any_marked(p->below, &node->captures))
            mark_all(p->below, &node->outputs);
        for (size_t k = 0; k < node->outputs.count; k++)
            if (node->outputs.items[k] && !p->is_from[node->outputs.items[k]->id])
                p->outside[node->outputs.items[k]->id] = outside;
    }
}

static bool is_inside(const cut_plan *p, const oxp_node *node)
{
    for (size_t k = 0; k < node->outputs.count; k++) {
        const oxp_value *value = node->outputs.items[k];
        if (value && p->needed[value->id] && !p->is_from[value->id])
            return true;
    }
    return false;
}

typedef struct name_line {
    buffer text;
    size_t count;
} name_line;

static void add_name(name_line *line, const oxp_value *value)
{
    if (line->count++ < NAMED_IN_ERROR)
        buffer_printf(&line->text, "%s\"%.*s\"", line->count > 1 ? ", " : "", STR_ARG(value->name));
    else if (line->count == NAMED_IN_ERROR + 1)
        buffer_puts(&line->text, " and more");
}

/* Each is named once: its mark is cleared. */
static void add_crossings(name_line *line, const cut_plan *p, const value_list *values)
{
    for (size_t i = 0; i < values->count; i++) {
        const oxp_value *value = values->items[i];
        if (value && p->outside[value->id] && !p->below[value->id]) {
            add_name(line, value);
            p->outside[value->id] = false;
        }
    }
}

static oxp_status refuse_missed(const cut_plan *p, const graph_cut *cut)
{
    name_line inputs = {0}, crossings = {0};
    for (size_t i = 0; i < p->graph->inputs.count; i++) {
        const oxp_value *input = p->graph->inputs.items[i];
        if (p->needed[input->id] && p->outside[input->id])
            add_name(&inputs, input);
    }
    for (size_t i = 0; inputs.count && i < p->graph->nodes.count; i++) {
        const oxp_node *node = p->graph->nodes.items[i];
        if (is_inside(p, node) &&
            (any_marked(p->below, &node->inputs) || any_marked(p->below, &node->captures))) {
            add_crossings(&crossings, p, &node->inputs);
            add_crossings(&crossings, p, &node->captures);
        }
    }
    add_crossings(&crossings, p, &cut->to);
    oxp_status status = OXP_OK;
    if (inputs.count && str_equal(buffer_str(&inputs.text), buffer_str(&crossings.text)))
        status = edit_refused("the cut misses the model's input %s; add it with --from",
                              buffer_text(&inputs.text));
    else if (inputs.count)
        status = edit_refused("the cut misses %s, computed from the model's input %s; add one or "
                              "the other with --from",
                              buffer_text(&crossings.text), buffer_text(&inputs.text));
    buffer_free(&inputs.text);
    buffer_free(&crossings.text);
    return status;
}

static oxp_status drop_repeats(value_list *values, oxp_editor *e)
{
    bool *seen;
    OXP_TRY(ARENA_NEW(&seen, EDITOR_MEMORY(e), e->values.count));
    size_t kept = 0;
    for (size_t i = 0; i < values->count; i++) {
        if (!seen[values->items[i]->id])
            values->items[kept++] = values->items[i];
        seen[values->items[kept - 1]->id] = true;
    }
    values->count = kept;
    return OXP_OK;
}

static oxp_status default_ends(graph_cut *cut, arena *memory, const cut_plan *p)
{
    const value_list *outputs = &p->graph->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        if (!cut->from.count || p->below[outputs->items[i]->id])
            OXP_TRY(VEC_PUSH(memory, &cut->to, outputs->items[i]));
    return cut->to.count ? OXP_OK : edit_refused("no output depends on --from; give --to as well");
}

oxp_status edit_plan_cut(graph_cut *cut, oxp_editor *e, const monitor *watcher)
{
    arena *memory = EDITOR_MEMORY(e);
    OXP_TRY(editor_settle(e));
    OXP_TRY(drop_repeats(&cut->from, e));
    OXP_TRY(drop_repeats(&cut->to, e));
    size_t count = e->values.count;
    bool *marks;
    OXP_TRY(ARENA_NEW(&marks, memory, 4 * count));
    cut_plan p = {e->model->graph, marks, marks + count, marks + 2 * count, marks + 3 * count};
    mark_all(p.is_from, &cut->from);
    mark_all(p.below, &cut->from);
    spread_down(&p);
    if (!cut->to.count)
        OXP_TRY(default_ends(cut, memory, &p));
    mark_all(p.needed, &cut->to);
    for (size_t i = p.graph->nodes.count; i-- > 0;) {
        if (is_inside(&p, p.graph->nodes.items[i])) {
            mark_all(p.needed, &p.graph->nodes.items[i]->inputs);
            mark_all(p.needed, &p.graph->nodes.items[i]->captures);
        }
    }
    if (cut->from.count) {
        OXP_TRY(refuse_missed(&p, cut));
        for (size_t i = 0; i < cut->from.count; i++)
            if (!p.needed[cut->from.items[i]->id])
                monitor_warn(watcher, "the part does not use its input \"%.*s\"",
                             STR_ARG(cut->from.items[i]->name));
        return OXP_OK;
    }
    for (size_t i = 0; i < p.graph->inputs.count; i++) {
        oxp_value *input = p.graph->inputs.items[i];
        if (must_be_fed(input) && p.needed[input->id])
            OXP_TRY(VEC_PUSH(memory, &cut->from, input));
    }
    return OXP_OK;
}

/* Lists `values` first, each with the declaration that the file has for it, if any. */
static oxp_status relist(oxp_editor *e, entry_kind kind, const value_list *values)
{
    oxp_graph *graph = e->model->graph;
    entry_list former = graph->entries[kind];
    const graph_entry **by_id;
    OXP_TRY(ARENA_NEW(&by_id, EDITOR_MEMORY(e), e->values.count));
    graph->entries[kind] = (entry_list){0};
    for (size_t i = 0; i < former.count; i++) {
        oxp_value *value = former.items[i].value;
        by_id[value->id] = &former.items[i];
        *(kind == ENTRY_INPUT ? &value->is_input : &value->is_output) = false;
    }
    for (size_t i = 0; i < values->count; i++) {
        const graph_entry *entry = by_id[values->items[i]->id];
        OXP_TRY(graph_add_entry(graph, kind, values->items[i], entry ? entry->source : (str){0}));
        VALUE_STATE(e, values->items[i])->unlisted = true;
    }
    for (size_t i = 0; kind == ENTRY_INPUT && i < former.count; i++) {
        graph_entry entry = former.items[i];
        if (entry.value->initializer || entry.value->damage)
            OXP_TRY(graph_add_entry(graph, kind, entry.value, entry.source));
        else if (!entry.value->is_input)
            editor_drop_value(e, entry.value);
    }
    return OXP_OK;
}

static oxp_status type_end(oxp_editor *e, oxp_value *value, const monitor *watcher)
{
    if (value->is_input || value->initializer)
        return OXP_OK;
    if (!VALUE_STATE(e, value)->measured && value->type.dtype)
        monitor_warn(watcher, "the type of \"%.*s\" is the declared one, not a measured one",
                     STR_ARG(value->name));
    return editor_declare(e, value, true, watcher);
}

/* A node with other outputs may have to stay, so it gets a spare tensor to write to. */
static oxp_status detach(oxp_editor *e, oxp_value *value)
{
    value->initializer = NULL;
    value->damage = NULL;
    if (!value->producer)
        return OXP_OK;
    oxp_value *spare;
    OXP_TRY(editor_new_value(&spare, e, value->graph, value->name, "/unused"));
    editor_produce(value->producer, value->producer_slot, spare);
    return OXP_OK;
}

oxp_status edit_cut(oxp_editor *e, const graph_cut *cut, const monitor *watcher)
{
    for (size_t i = 0; i < cut->to.count; i++)
        OXP_TRY(type_end(e, cut->to.items[i], watcher));
    for (size_t i = 0; i < cut->from.count; i++) {
        OXP_TRY(type_end(e, cut->from.items[i], watcher));
        OXP_TRY(detach(e, cut->from.items[i]));
    }
    editor_note_change(e, e->model->graph);
    OXP_TRY(relist(e, ENTRY_INPUT, &cut->from));
    OXP_TRY(relist(e, ENTRY_OUTPUT, &cut->to));
    return edit_prune(e);
}
