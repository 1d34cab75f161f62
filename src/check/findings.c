#include "check/findings.h"

#include <math.h>
#include <string.h>

static oxp_status enrol(void *context, oxp_node *node)
{
    check_findings *found = context;
    found->coverage[node->id].node = node;
    return OXP_OK;
}

oxp_status findings_init(check_findings *out, const oxp_model *model)
{
    *out = (check_findings){.model = model};
    OXP_TRY(ARENA_NEW(&out->coverage, &out->memory, model->node_count));
    return graph_walk(model->graph, enrol, out);
}

void findings_forget_sample(check_findings *found)
{
    for (size_t i = 0; i < found->outputs.count; i++)
        tensor_unref(found->outputs.items[i].candidate);
    found->outputs.count = 0;
    found->layers.count = 0;
    found->pictured.count = 0;
}

oxp_status findings_hold(check_findings *found, void (*release)(void *), void *object)
{
    oxp_status status = VEC_PUSH(&found->memory, &found->held, (held_object){release, object});
    if (status)
        release(object);
    return status;
}

void *findings_origin(const check_findings *found, const void *node_or_value)
{
    for (size_t i = 0; node_or_value && i < COUNT_OF(found->origins); i++) {
        void *origin = found->origins[i] ? pointer_get(found->origins[i], node_or_value) : NULL;
        if (origin)
            return origin;
    }
    return (void *)node_or_value;
}

static void name_origins(const check_findings *found, node_list *nodes)
{
    size_t kept = 0;
    for (size_t i = 0; i < nodes->count; i++) {
        oxp_node *origin = findings_origin(found, nodes->items[i]);
        if (!kept || nodes->items[kept - 1] != origin)
            nodes->items[kept++] = origin;
    }
    nodes->count = kept;
}

static void speak_of_the_files(const check_findings *found, finding *f)
{
    name_origins(found, &f->nodes);
    name_origins(found, &f->reference_nodes);
    f->tensor = findings_origin(found, f->tensor);
}

oxp_status findings_shapes(const char **out, check_findings *found, const oxp_graph *graph,
                           const frame *inputs)
{
    buffer text = {0};
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const oxp_tensor *input = frame_own(inputs, graph->inputs.items[i]);
        if (input)
            buffer_printf(&text, "%s%.*s %s", text.size ? ", " : "",
                          STR_ARG(graph->inputs.items[i]->name), SHAPE_OF(input));
    }
    return finding_text(out, found, &text);
}

oxp_status findings_sample_failed(check_findings *found, size_t sample, const oxp_graph *graph,
                                  const frame *inputs)
{
    failed_sample failed = {sample, NULL};
    OXP_TRY(findings_shapes(&failed.shapes, found, graph, inputs));
    return VEC_PUSH(&found->memory, &found->failed_samples, failed);
}

void findings_free(check_findings *found)
{
    findings_forget_sample(found);
    for (size_t i = 0; i < found->kept.count; i++) {
        frame_clear(&found->kept.items[i]->inputs);
        frame_clear(&found->kept.items[i]->right);
        frame_clear(&found->kept.items[i]->wrong);
    }
    for (size_t i = 0; i < found->witnesses.count; i++)
        frame_clear(&found->witnesses.items[i]->inputs);
    for (size_t i = found->held.count; i-- > 0;)
        found->held.items[i].release(found->held.items[i].object);
    arena_free(&found->memory);
    *found = (check_findings){0};
}

oxp_status findings_judged_at(check_findings *found, const arithmetic *model, const char *source)
{
    arithmetic_text spec = arithmetic_spec(model);
    if (!*spec.text)
        return OXP_OK;
    found->arithmetic_source = source;
    found->arithmetic = arena_printf(&found->memory, "%s", spec.text);
    return found->arithmetic ? OXP_OK : error_memory();
}

oxp_status finding_new(finding **out, check_findings *found, const window *w, size_t sample)
{
    OXP_TRY(ARENA_NEW(out, &found->memory, 1));
    (*out)->sample = sample;
    (*out)->detail = "";
    (*out)->gravity = INFINITY;
    for (size_t i = 0; w && i < w->count; i++)
        OXP_TRY(VEC_PUSH(&found->memory, &(*out)->nodes, w->nodes[i]));
    return OXP_OK;
}

oxp_status finding_text(const char **out, check_findings *found, buffer *text)
{
    const char *copy = text->failed ? NULL : arena_copy(&found->memory, text->data, text->size);
    buffer_free(text);
    if (!copy)
        return error_memory();
    *out = copy;
    return OXP_OK;
}

oxp_status finding_show(finding *f, check_findings *found, const window *w, const frame *scope)
{
    evidence *shown;
    OXP_TRY(ARENA_NEW(&shown, &found->memory, 1));
    OXP_TRY(VEC_PUSH(&found->memory, &found->kept, shown));
    oxp_node **nodes = arena_copy(&found->memory, w->nodes, w->count * sizeof *nodes);
    if (!nodes)
        return error_memory();
    shown->window = (window){w->graph, nodes, w->count};
    value_list inputs = {0};
    OXP_TRY(window_inputs(&inputs, &found->memory, w));
    for (size_t i = 0; i < inputs.count; i++) {
        const oxp_tensor *tensor = frame_get(scope, inputs.items[i]);
        if (tensor && tensor != value_constant(inputs.items[i]))
            OXP_TRY(frame_put(&shown->inputs, inputs.items[i], tensor));
    }
    f->shown = shown;
    return OXP_OK;
}

oxp_status finding_expect(finding *f, check_findings *found, oxp_value *value,
                          const oxp_tensor *right, const oxp_tensor *wrong)
{
    OXP_TRY(VEC_PUSH(&found->memory, &f->shown->outputs, value));
    OXP_TRY(frame_put(&f->shown->wrong, value, wrong));
    return frame_put(&f->shown->right, value, right);
}

/* Tells whether any of the nodes is new to `index`, and enters them. */
static oxp_status claim_nodes(bool *any_new, arena *memory, pointer_map *index, const finding *f)
{
    *any_new = f->nodes.count == 0;
    for (size_t i = 0; i < f->nodes.count; i++) {
        if (pointer_get(index, f->nodes.items[i]))
            continue;
        *any_new = true;
        OXP_TRY(pointer_put(memory, index, f->nodes.items[i], f));
    }
    return OXP_OK;
}

oxp_status findings_add_culprit(check_findings *found, finding *f)
{
    bool is_new;
    speak_of_the_files(found, f);
    findings_blame(found, f->blame);
    OXP_TRY(claim_nodes(&is_new, &found->memory, &found->culprit_of, f));
    const finding *earlier = is_new ? NULL : pointer_get(&found->culprit_of, f->nodes.items[0]);
    if (earlier && earlier->blame == f->blame)
        return OXP_OK;
    for (size_t i = 0; earlier && i < f->nodes.count; i++)
        OXP_TRY(pointer_put(&found->memory, &found->culprit_of, f->nodes.items[i], f));
    return VEC_PUSH(&found->memory, &found->culprits, f);
}

oxp_status findings_add_note(check_findings *found, finding *f)
{
    bool is_new;
    speak_of_the_files(found, f);
    OXP_TRY(claim_nodes(&is_new, &found->memory, &found->note_of, f));
    for (size_t i = 0; !f->nodes.count && i < found->notes.count; i++)
        is_new &= strcmp(found->notes.items[i]->detail, f->detail) != 0;
    return is_new ? VEC_PUSH(&found->memory, &found->notes, f) : OXP_OK;
}

oxp_status findings_note(check_findings *found, const oxp_node *node, const char *format, ...)
{
    if (node && pointer_get(&found->note_of, node))
        return OXP_OK;
    finding *note;
    OXP_TRY(finding_new(&note, found, NULL, 0));
    if (node)
        OXP_TRY(VEC_PUSH(&found->memory, &note->nodes, (oxp_node *)node));
    buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    OXP_TRY(finding_text(&note->detail, found, &text));
    return findings_add_note(found, note);
}

void findings_recur(check_findings *found)
{
    found->faults++;
    found->sample_faults++;
}

void findings_blame(check_findings *found, blame whose)
{
    found->blamed[whose]++;
    findings_recur(found);
}

oxp_status findings_pardon(check_findings *found, finding *f)
{
    size_t kept = 0;
    for (size_t i = 0; i < found->culprits.count; i++)
        if (found->culprits.items[i] != f)
            found->culprits.items[kept++] = found->culprits.items[i];
    found->blamed[f->blame]--;
    found->faults--;
    found->sample_faults -= found->sample_faults > 0;
    if (kept == found->culprits.count)
        return OXP_OK;
    found->culprits.count = kept;
    for (size_t i = 0; i < f->nodes.count; i++)
        OXP_TRY(pointer_put(&found->memory, &found->culprit_of, f->nodes.items[i], NULL));
    return VEC_PUSH(&found->memory, &found->notes, f);
}

oxp_status findings_withdraw(check_findings *found, finding *f)
{
    size_t notes = found->notes.count;
    OXP_TRY(findings_pardon(found, f));
    found->notes.count = notes;
    return OXP_OK;
}

bool findings_accuse(const check_findings *found, const oxp_node *node)
{
    return pointer_get(&found->culprit_of, findings_origin(found, node)) != NULL;
}

static void raise_state(check_findings *found, const oxp_node *node, node_state state)
{
    node = findings_origin(found, node);
    if (node->graph->model == found->model && found->coverage[node->id].state < state)
        found->coverage[node->id].state = state;
}

void coverage_executed(check_findings *found, const oxp_node *node)
{
    raise_state(found, node, NODE_EXECUTED);
}

void coverage_checked(check_findings *found, const oxp_node *node)
{
    raise_state(found, node, NODE_CHECKED);
}

oxp_status coverage_unchecked(check_findings *found, const oxp_node *node, const char *format, ...)
{
    node = findings_origin(found, node);
    if (node->graph->model != found->model || found->coverage[node->id].state == NODE_UNCHECKED)
        return OXP_OK;
    found->coverage[node->id].state = NODE_UNCHECKED;
    buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    return finding_text(&found->coverage[node->id].why, found, &text);
}
