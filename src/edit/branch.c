/* Putting one branch of an If in its place. */
#include "edit/steps.h"

#include <string.h>

static oxp_graph *branch_of(const oxp_node *node, bool then)
{
    const oxp_attr *attr = node_typed_attr(node, then ? "then_branch" : "else_branch", ATTR_GRAPH);
    return attr && node_is(node, "If") ? attr->graphs[0] : NULL;
}

typedef struct inliner {
    oxp_editor *e;
    oxp_graph *graph;    /* that holds the If */
    oxp_graph branch;    /* as it was */
    const str_map *kept; /* or NULL */
    str_map node_names;  /* in `graph`, once one is in doubt */
    arena scratch;
} inliner;

/* The other branch often has the same names, but it is gone by now. */
static oxp_status move_value(inliner *in, oxp_value *value)
{
    const size_t *holders = map_get(&in->e->value_names, value->name);
    if (holders && *holders > 1) {
        oxp_value *spare;
        OXP_TRY(editor_new_value(&spare, in->e, value->graph, value->name, "/branch"));
        editor_drop_value(in->e, spare);
        OXP_TRY(editor_rename(in->e, value, spare->name));
    }
    value->graph = in->graph;
    return map_put(EDITOR_MEMORY(in->e), &in->graph->values, value->name, value);
}

/* A function has no initializers, and before IR version 4 they are inputs too. */
static oxp_status move_weight(inliner *in, entry_kind kind, graph_entry entry)
{
    oxp_editor *e = in->e;
    oxp_value *weight = entry.value, *constant;
    OXP_TRY(move_value(in, weight));
    if (!weight->initializer || (!in->graph->function && e->model->ir_version >= 4))
        return graph_add_entry(in->graph, kind, weight, entry.source);
    editor_drop_value(e, weight);
    OXP_TRY(editor_new_constant(&constant, e, in->graph, weight->name, "", weight->initializer));
    for (size_t i = 0; i < in->branch.outputs.count; i++)
        if (in->branch.outputs.items[i] == weight)
            in->branch.outputs.items[i] = constant;
    return editor_redirect(e, weight, constant, NULL);
}

/* A label differs from the name where that is not unique in the model. */
static oxp_status name_apart(inliner *in, oxp_node *node, size_t earlier_nodes)
{
    if (!node->name.size || str_equal(node->name, node->label))
        return OXP_OK;
    for (size_t i = in->node_names.count ? earlier_nodes : 0; i < earlier_nodes; i++) {
        oxp_node *other = in->graph->nodes.items[i];
        OXP_TRY(map_put(&in->scratch, &in->node_names, other->removed ? str_of("") : other->name,
                        other));
    }
    if (map_get(&in->node_names, node->name))
        node->name = node->label;
    return OXP_OK;
}

static oxp_status move_content(inliner *in)
{
    size_t earlier_nodes = in->graph->nodes.count;
    for (size_t i = 0; i < in->branch.nodes.count; i++) {
        oxp_node *node = in->branch.nodes.items[i];
        OXP_TRY(name_apart(in, node, earlier_nodes));
        OXP_TRY(VEC_PUSH(EDITOR_MEMORY(in->e), &in->graph->nodes, node));
        node->graph = in->graph;
        node->index = SIZE_MAX;
        for (size_t k = 0; k < node->outputs.count; k++)
            if (node->outputs.items[k])
                OXP_TRY(move_value(in, node->outputs.items[k]));
    }
    for (entry_kind kind = ENTRY_INITIALIZER; kind < ENTRY_KINDS; kind++)
        for (size_t i = 0; i < in->branch.entries[kind].count; i++)
            OXP_TRY(move_weight(in, kind, in->branch.entries[kind].items[i]));
    return OXP_OK;
}

static bool is_among(const value_list *values, size_t first, const oxp_value *value)
{
    for (size_t i = first; i < values->count; i++)
        if (values->items[i] == value)
            return true;
    return false;
}

/* What the branch computes takes the name of the If's output. What it only passes on is copied. */
static oxp_status hand_over(inliner *in, size_t slot, oxp_value *target, bool own)
{
    oxp_value *result = in->branch.outputs.items[slot];
    if (!own || !result->producer || is_among(&in->branch.outputs, slot + 1, result) ||
        (in->kept && map_get(in->kept, result->name)))
        return editor_new_identity(in->e, result, target);
    OXP_TRY(editor_redirect(in->e, result, target, NULL));
    editor_produce(result->producer, result->producer_slot, target);
    editor_drop_value(in->e, result);
    return OXP_OK;
}

/* A subgraph may return a value from outside it, and would not follow a redirection. */
static bool is_captured(const inliner *in, const oxp_value *value)
{
    for (size_t i = 0; i < in->branch.nodes.count; i++)
        if (is_among(&in->branch.nodes.items[i]->captures, 0, value))
            return true;
    return false;
}

static oxp_status inline_branch(inliner *in, oxp_node *node, oxp_graph *branch)
{
    oxp_editor *e = in->e;
    bool *own;
    OXP_TRY(ARENA_NEW(&own, &in->scratch, node->outputs.count));
    for (size_t i = 0; i < node->outputs.count; i++) {
        oxp_value *result = branch->outputs.items[i];
        own[i] = result->graph == branch && !is_captured(in, result);
        result->is_output &= result->graph != branch;
        if (node->outputs.items[i])
            node->outputs.items[i]->producer = NULL;
    }
    branch->nodes = (node_list){0};
    memset(branch->entries, 0, sizeof branch->entries);
    editor_drop_node(e, node);
    OXP_TRY(move_content(in));
    for (size_t i = 0; i < node->outputs.count; i++)
        if (node->outputs.items[i])
            OXP_TRY(hand_over(in, i, node->outputs.items[i], own[i]));
    const entry_list *infos = &in->branch.entries[ENTRY_VALUE_INFO];
    for (size_t i = 0; !in->graph->function && i < infos->count; i++) {
        const graph_entry *info = &infos->items[i];
        if (info->value && info->value->producer && info->value->producer->index == SIZE_MAX)
            OXP_TRY(graph_add_entry(in->graph, ENTRY_VALUE_INFO, info->value, info->source));
    }
    return OXP_OK;
}

static oxp_status fix_input(oxp_editor *e, oxp_value *input, bool then)
{
    int64_t ones[MAX_RANK];
    int rank = MIN(MAX(input->type.rank, 0), MAX_RANK);
    for (int i = 0; i < rank; i++)
        ones[i] = 1;
    oxp_tensor *fixed;
    OXP_TRY(tensor_new(&fixed, NULL, DT_BOOL, FORM_STORED, rank, ones));
    *(uint8_t *)fixed->data = then;
    oxp_status status = edit_set_weight(e, input->name, fixed, NULL);
    tensor_unref(fixed);
    return status;
}

oxp_status edit_take_branch(node_list *out, oxp_editor *e, oxp_node *node, bool then,
                            const str_map *kept)
{
    oxp_graph *branch = branch_of(node, then);
    oxp_value *condition = node_input(node, 0);
    if (!branch || !condition)
        return edit_refused("only an If has branches");
    if (branch->inputs.count || branch->outputs.count != node->outputs.count)
        return edit_refused("its branch takes %zu inputs and gives %zu outputs, not 0 and %zu",
                            branch->inputs.count, branch->outputs.count, node->outputs.count);
    bool fixes =
        condition->graph == e->model->graph && condition->is_input && !condition->initializer;
    e->specialised |= !fixes;
    if (fixes)
        OXP_TRY(fix_input(e, condition, then));
    OXP_TRY(editor_settle(e));
    inliner in = {e, node->graph, *branch, kept};
    oxp_status status = inline_branch(&in, node, branch);
    arena_free(&in.scratch);
    for (size_t i = 0; !status && out && i < in.branch.nodes.count; i++)
        status = VEC_PUSH(EDITOR_MEMORY(e), out, in.branch.nodes.items[i]);
    return status;
}

typedef struct branch_search {
    const oxp_editor *e;
    str name;
    oxp_value *found;
    size_t count;
} branch_search;

static void search_branches(branch_search *s, const oxp_graph *graph, const bool *only)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        for (int then = 0; then < 2; then++) {
            const oxp_graph *branch = branch_of(graph->nodes.items[i], then);
            if (!branch || graph->nodes.items[i]->removed || (only && *only != then))
                continue;
            oxp_value *value = editor_lookup(s->e, branch, s->name);
            if (value && value->graph == branch) {
                s->found = value;
                s->count++;
            }
            search_branches(s, branch, NULL);
        }
    }
}

size_t edit_find_in_branches(oxp_value **out, const oxp_editor *e, str name, const bool *then)
{
    branch_search s = {e, name};
    search_branches(&s, e->model->graph, then);
    *out = s.found;
    return s.count;
}

oxp_status edit_bring_out(oxp_editor *e, oxp_value *value, const str_map *kept,
                          const monitor *watcher)
{
    while (value->graph != e->model->graph) {
        if (VALUE_STATE(e, value)->gone)
            return edit_refused("\"%.*s\" lies in another branch than the rest of the cut",
                                STR_ARG(value->name));
        const oxp_graph *outermost = value->graph;
        while (outermost->parent->graph != e->model->graph)
            outermost = outermost->parent->graph;
        oxp_node *node = outermost->parent;
        bool then = outermost == branch_of(node, true);
        monitor_warn(watcher, "the part always takes the %s branch of If \"%.*s\"",
                     then ? "then" : "else", STR_ARG(node->label));
        OXP_TRY(edit_take_branch(NULL, e, node, then, kept));
    }
    return OXP_OK;
}
