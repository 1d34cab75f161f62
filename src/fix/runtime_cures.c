/* Cures for a right file that a runtime gets wrong. */
#include "fix/attempt.h"

#include "check/explain/saturation.h"
#include "fix/quantised/layers.h"
#include "fix/respell.h"
#include "model/traits.h"

enum {
    BARRIER_KINDS = 2,
    MOST_PLACES = 6, /* nodes of a fusion after which a barrier is tried */
};

static oxp_status note_change(attempt *a, const node_list *nodes, const char *detail)
{
    const setting_list *config = &a->culprit->remedy.config;
    a->made = true;
    OXP_TRY(changes_add(a->log, nodes, "%s", detail));
    change *last = &a->log->applied.items[a->log->applied.count - 1];
    if (config->count)
        last->setting =
            arena_printf(&a->log->memory, "%s=%s", config->items[0].key, config->items[0].value);
    return config->count && !last->setting ? error_memory() : OXP_OK;
}

/* Of every such product, since the others may saturate on other inputs. */
static oxp_status unsign_weights(attempt *a)
{
    const surgery *s = a->surgery;
    node_list changed = {0};
    for (size_t id = 0; finding_is_saturation(a->culprit) && id < s->e->loaded_nodes; id++) {
        bool done = false;
        if (s->nodes[id] && !s->nodes[id]->graph->function && node_may_saturate(s->nodes[id]))
            OXP_TRY(weights_to_unsigned(&done, s->e, s->nodes[id]));
        OXP_TRY(done ? VEC_PUSH(EDITOR_MEMORY(s->e), &changed, s->nodes[id]) : OXP_OK);
    }
    return changed.count
               ? note_change(a, &changed,
                             "stored the weights as uint8, whose products do not saturate")
               : OXP_OK;
}

static oxp_status respell_node(attempt *a, const rewrite *how, oxp_node *original,
                               const frame *values)
{
    oxp_node *node = surgery_node(a->surgery, original);
    respelling r = {surgery_composer(a->surgery, node),
                    original,
                    values,
                    frame_get(values, node_input(original, 0)),
                    frame_get(values, node_output(original, 0)),
                    a->sim,
                    node};
    if (!r.x || !r.y || r.x->kind != KIND_TENSOR)
        return OXP_OK;
    how->spell(&r);
    OXP_TRY(r.c.status);
    oxp_value *outputs[] = {node_output(node, 0), node_output(node, 1)};
    for (size_t slot = 0; slot < COUNT_OF(r.results) && r.results[slot]; slot++)
        OXP_TRY(surgery_replace(a->surgery, outputs[slot], r.results[slot]));
    return r.results[0] ? note_change(a, &(node_list){&original, 1}, how->detail) : OXP_OK;
}

oxp_status attempt_rewrite(attempt *a, size_t rewrite_number, bool edited)
{
    const rewrite *how = &rewrites[rewrite_number];
    const evidence *shown = a->culprit->shown;
    const node_list *nodes = &a->culprit->nodes;
    frame values = {.outer = shown ? &shown->inputs : NULL};
    value_list made = {0};
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && shown && i < nodes->count; i++) {
        if (!node_among(nodes->items[i], how->operators) || nodes->items[i]->graph->function)
            continue;
        if (!made.count)
            status = window_products(&made, EDITOR_MEMORY(a->surgery->e), &shown->window);
        if (!status && !values.count)
            status = sim_run_window(a->sim, &shown->window, &shown->inputs, made.items, made.count,
                                    frame_sink(&values), NULL);
        const oxp_value *result = node_output(nodes->items[i], 0);
        if (!status && edited && frame_own(&shown->right, result))
            status = frame_put(&values, result, frame_own(&shown->right, result));
        if (!status)
            status = respell_node(a, how, nodes->items[i], &values);
    }
    frame_clear(&values);
    return status;
}

/* Optimisers drop an Identity, but none knows that these change nothing. */
static oxp_status add_barrier(attempt *a, size_t place, bool negates)
{
    const node_list *nodes = &a->culprit->nodes;
    if (place + 1 >= nodes->count || nodes->items[place]->graph->function)
        return OXP_OK;
    oxp_node *node = surgery_node(a->surgery, nodes->items[place]);
    composer c = surgery_composer(a->surgery, node);
    oxp_value *result = node_output(node, 0),
              *passed = compose(&c, negates ? "Neg" : "Max", result, NULL);
    const oxp_node *first = c.last;
    passed = negates ? compose(&c, "Neg", passed, NULL) : passed;
    OXP_TRY(c.status);
    OXP_TRY(editor_redirect(a->surgery->e, result, passed, first));
    return note_change(
        a, &(node_list){&nodes->items[place], 1},
        negates ? "put two Negs after it, which keep the optimiser from fusing it"
                : "put a Max of one input after it, which keeps the optimiser from fusing it");
}

oxp_status attempt_runtime_cure(attempt *a)
{
    size_t barriers = (size_t)BARRIER_KINDS * MOST_PLACES;
    for (; a->way < 1 + barriers + rewrite_count; a->way++) {
        size_t at = a->way - 1;
        OXP_TRY(a->way == 0     ? unsign_weights(a)
                : at < barriers ? add_barrier(a, at % MOST_PLACES, at >= MOST_PLACES)
                                : attempt_rewrite(a, at - barriers, false));
        if (a->made)
            break;
    }
    return OXP_OK;
}
