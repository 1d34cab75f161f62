#include "fix/surgery.h"

static oxp_status note_node(void *context, oxp_node *node)
{
    surgery *s = context;
    s->nodes[node->id] = node;
    for (size_t i = 0; i < node->inputs.count && !node->graph->function; i++)
        if (node->inputs.items[i])
            OXP_TRY(VEC_PUSH(EDITOR_MEMORY(s->e), &s->read, node->inputs.items[i]));
    return OXP_OK;
}

oxp_status surgery_begin(surgery *out, oxp_editor *e)
{
    *out = (surgery){e, .first_new_value = e->model->value_count};
    OXP_TRY(ARENA_NEW(&out->nodes, EDITOR_MEMORY(e), e->model->node_count));
    return graph_walk(e->model->graph, note_node, out);
}

oxp_node *surgery_node(const surgery *s, const oxp_node *original)
{
    return s->nodes[original->id];
}

oxp_value *surgery_value(const surgery *s, const oxp_value *original)
{
    return editor_lookup(s->e, s->e->model->graph, original->name);
}

composer surgery_composer(const surgery *s, const oxp_node *node)
{
    return (composer){s->e, node->graph, node->name.size ? node->name : node->op_type};
}

static bool is_unread(oxp_value *value)
{
    return !value || (!value->is_output && !editor_count_uses(value));
}

/* The former producer gives a spare value, until the sweep finds that nothing reads it. */
static oxp_status disown(surgery *s, oxp_value *old)
{
    oxp_value *spare;
    OXP_TRY(editor_new_value(&spare, s->e, old->graph, old->name, "/replaced"));
    editor_produce(old->producer, old->producer_slot, spare);
    return VEC_PUSH(EDITOR_MEMORY(s->e), &s->read, spare);
}

oxp_status surgery_replace(surgery *s, oxp_value *old, oxp_value *value)
{
    oxp_editor *e = s->e;
    oxp_node *producer = value->producer;
    bool is_new = value->id >= s->first_new_value && producer && is_unread(value);
    if (!is_new && !old->is_output)
        return editor_redirect(e, old, value, NULL);
    OXP_TRY(disown(s, old));
    if (!is_new)
        return editor_new_identity(e, value, old);
    editor_produce(producer, value->producer_slot, old);
    editor_drop_value(e, value);
    return OXP_OK;
}

static oxp_status clear_away(surgery *s, oxp_value *value)
{
    oxp_editor *e = s->e;
    oxp_node *node = value->producer;
    if (VALUE_STATE(e, value)->gone || !is_unread(value))
        return OXP_OK;
    if (value->initializer)
        editor_drop_value(e, value);
    for (size_t i = 0; node && i < node->outputs.count; i++)
        if (!is_unread(node->outputs.items[i]))
            return OXP_OK;
    for (size_t i = 0; node && i < node->inputs.count; i++)
        if (node->inputs.items[i])
            OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), &s->read, node->inputs.items[i]));
    if (node)
        editor_drop_node(e, node);
    return OXP_OK;
}

oxp_status surgery_sweep(surgery *s)
{
    while (s->read.count)
        OXP_TRY(clear_away(s, s->read.items[--s->read.count]));
    return OXP_OK;
}

oxp_status surgery_end(surgery *s)
{
    OXP_TRY(surgery_sweep(s));
    editor_trust_annotations(s->e);
    return editor_settle(s->e);
}
