/* The original, made comparable with the result of an edit. */
#include "edit/steps.h"

#include "model/save.h"

/* Loading gives the same ids each time, so an id pairs the values of two editors. */
static oxp_status index_values(oxp_value ***out, oxp_editor *r)
{
    const oxp_graph *graph = r->model->graph;
    OXP_TRY(ARENA_NEW(out, EDITOR_MEMORY(r), r->values.count));
    for (entry_kind kind = 0; kind < ENTRY_KINDS; kind++)
        for (size_t i = 0; i < graph->entries[kind].count; i++)
            if (graph->entries[kind].items[i].value)
                (*out)[graph->entries[kind].items[i].value->id] =
                    graph->entries[kind].items[i].value;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const value_list *outputs = &graph->nodes.items[i]->outputs;
        for (size_t k = 0; k < outputs->count; k++)
            if (outputs->items[k])
                (*out)[outputs->items[k]->id] = outputs->items[k];
    }
    return OXP_OK;
}

static oxp_status take_name(oxp_editor *r, oxp_value *twin, str name)
{
    if (str_equal(twin->name, name))
        return OXP_OK;
    if (!editor_name_is_free(r, name)) {
        oxp_value *spare;
        OXP_TRY(editor_new_value(&spare, r, twin->graph, name, "/original"));
        editor_drop_value(r, spare);
        OXP_TRY(edit_rename(r, name, spare->name));
    }
    return editor_rename(r, twin, name);
}

static oxp_status mirror_inputs(oxp_editor *r, const oxp_editor *e, oxp_value **twins, size_t count)
{
    const oxp_graph *graph = e->model->graph;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const oxp_value *input = graph->inputs.items[i];
        oxp_value *twin = input->id < count ? twins[input->id] : NULL;
        if (!twin || input->initializer)
            continue;
        OXP_TRY(take_name(r, twin, input->name));
        if (VALUE_STATE(e, input)->pinned) {
            twin->type = input->type;
            twin->retyped = true;
            OXP_TRY(editor_touch_readers(r, twin));
        }
    }
    /* An input that was frozen into a weight is fed that weight. */
    for (size_t i = 0; i < e->frozen.count; i++) {
        const oxp_value *weight = e->frozen.items[i];
        oxp_value *twin = weight->id < count ? twins[weight->id] : NULL;
        if (twin && weight->initializer && twin->is_input && !twin->initializer)
            OXP_TRY(edit_set_weight(r, twin->name, weight->initializer, NULL));
    }
    return OXP_OK;
}

static oxp_status mirror_outputs(oxp_editor *r, const oxp_editor *e, oxp_value **twins,
                                 size_t count)
{
    const value_list *outputs = &e->model->graph->outputs;
    oxp_graph *graph = r->model->graph;
    graph->entries[ENTRY_OUTPUT] = (entry_list){0};
    editor_note_change(r, graph);
    for (size_t i = 0; i < outputs->count; i++) {
        const oxp_value *output = outputs->items[i];
        oxp_value *twin = output->id < count ? twins[output->id] : NULL;
        if (!twin)
            return edit_refused(
                "the output \"%.*s\" is new, so the original has nothing to compare "
                "it with; use --verify-against",
                STR_ARG(output->name));
        OXP_TRY(take_name(r, twin, output->name));
        if (e->inputs_reshaped || !twin->is_output)
            twin->type = (value_type){.kind = output->type.kind,
                                      .optional = output->type.optional,
                                      .dtype = output->type.dtype,
                                      .rank = -1};
        OXP_TRY(graph_add_entry(graph, ENTRY_OUTPUT, twin, (str){0}));
    }
    return OXP_OK;
}

static bool same_interface(const oxp_editor *e, const value_list *now, const value_list *before)
{
    bool same = now->count == before->count && !e->inputs_reshaped;
    for (size_t i = 0; same && i < now->count; i++)
        same = now->items[i]->id == before->items[i]->id &&
               str_equal(now->items[i]->name, before->items[i]->name);
    return same;
}

static oxp_status mirror(oxp_editor *r, const oxp_editor *e)
{
    const oxp_graph *now = e->model->graph, *before = r->model->graph;
    if (same_interface(e, &now->inputs, &before->inputs) &&
        same_interface(e, &now->outputs, &before->outputs))
        return OXP_OK;
    oxp_value **twins;
    size_t count = r->values.count;
    OXP_TRY(index_values(&twins, r));
    OXP_TRY(mirror_inputs(r, e, twins, count));
    OXP_TRY(mirror_outputs(r, e, twins, count));
    OXP_TRY(edit_prune(r));
    for (size_t i = 0; i < r->values.count; i++)
        r->values.items[i].unlisted |= r->values.items[i].stale;
    editor_note_change(r, before);
    return editor_settle(r);
}

oxp_status edit_reference(oxp_model **out, const oxp_editor *e)
{
    oxp_editor *r;
    OXP_TRY(editor_new(&r, e->model));
    oxp_status status = mirror(r, e);
    if (!status)
        status = model_copy(out, r->model, e->model->path);
    editor_free(r);
    return status;
}
