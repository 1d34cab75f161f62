/* Running some nodes optimised, as a model of their own, and judging them. */
#include "check/runtime/minimise.h"

#include <string.h>

typedef struct chosen {
    const value_roles *roles;
    window nodes;
} chosen;

static bool stays_outside(void *context, const oxp_value *value)
{
    const chosen *c = context;
    return roles_have(c->roles, value, ROLE_DATA) && !window_produces(&c->nodes, value);
}

oxp_status subgraph_run_open(subgraph_run *out, const fault_search *h, oxp_node *const *nodes,
                             size_t count)
{
    checker *c = h->c;
    *out = (subgraph_run){.search = h, .envelope = {&c->referee, c->rounding, {0}, h->values}};
    envelope *e = &out->envelope;
    chosen core = {&c->referee.roles, {h->graph, nodes, count}};
    value_list made = {0}, leaving = {0};
    OXP_TRY(window_products(&made, &e->memory, &core.nodes));
    OXP_TRY(window_behind(&e->window, &e->memory, h->graph, made.items, made.count, stays_outside,
                          &core));
    OXP_TRY(window_outputs(&leaving, &e->memory, &e->window));
    for (size_t i = 0; i < leaving.count; i++)
        if (window_produces(&core.nodes, leaving.items[i]))
            OXP_TRY(envelope_add_targets(e, &leaving.items[i], 1));
    out->request = (engine_request){
        .window = e->window,
        .wanted = e->values.items,
        .wanted_count = e->values.count,
        .optimised = true,
        .annotations = true,
        .fixed_shapes = true,
    };
    return OXP_OK;
}

static void forget_run(subgraph_run *t)
{
    frame_clear(&t->got);
    judgement_free(&t->judgement);
    oxp_error_free(t->failure);
    t->failure = NULL;
    t->wrong = NULL;
}

void subgraph_run_free(subgraph_run *t)
{
    forget_run(t);
    frame_clear(&t->unoptimised);
    envelope_free(&t->envelope);
}

static oxp_status prepare_judging(subgraph_run *t)
{
    checker *c = t->search->c;
    const window *w = &t->envelope.window;
    t->simulated = true;
    OXP_TRY(envelope_simulate(&t->envelope));
    bool deviates = false;
    for (size_t i = 0; i < w->count; i++)
        deviates |= pointer_get(&c->runtime->deviates, w->nodes[i]) != NULL;
    t->baseline = deviates ? BASELINE_TRUSTED : BASELINE_NONE;
    return deviates ? run_exposed(&t->unoptimised, c->referee.runtime, w, t->search->values)
                    : OXP_OK;
}

static oxp_status find_wrong(subgraph_run *t)
{
    t->wrong = NULL;
    for (size_t i = 0; !t->wrong && i < t->envelope.values.count; i++) {
        oxp_value *value = t->envelope.values.items[i];
        judgement_free(&t->judgement);
        OXP_TRY(envelope_judge(&t->judgement, &t->envelope, value, frame_own(&t->got, value),
                               frame_own(&t->unoptimised, value)));
        if (!judgement_passes(&t->judgement))
            t->wrong = value;
    }
    return OXP_OK;
}

/* Judges again beside the unoptimised nodes. Those with bodies would bring their fault along. */
static oxp_status judge_beside(subgraph_run *t, run_baseline baseline)
{
    const window *w = &t->envelope.window;
    size_t step = baseline == BASELINE_TOGETHER ? w->count : 1;
    t->baseline = baseline;
    frame_clear(&t->unoptimised);
    t->unoptimised.outer = t->search->values;
    for (size_t i = 0; i < w->count; i++)
        if (node_has_body(w->nodes[i]))
            return find_wrong(t);
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i < w->count; i += step)
        status = run_exposed(&t->unoptimised, t->search->c->referee.runtime,
                             &(window){w->graph, w->nodes + i, step}, &t->unoptimised);
    if (status && !runtime_failed(status))
        return status;
    if (status)
        frame_clear(&t->unoptimised);
    oxp_error_free(status);
    return find_wrong(t);
}

oxp_status subgraph_run_judge(bool *is_wrong, subgraph_run *t)
{
    checker *c = t->search->c;
    *is_wrong = false;
    forget_run(t);
    if (!t->request.wanted_count)
        return OXP_OK;
    OXP_TRY(monitor_tick(c->options->watcher, "narrowing the optimiser's fault", 0, 0));
    oxp_status status =
        engine_run(c->referee.runtime, &t->request, t->search->values, frame_sink(&t->got));
    if (runtime_failed(status)) {
        /* A cut can be refused for reasons of its own, such as a stale shape on its input. */
        t->failure = status;
        *is_wrong =
            !error_is(status, OXP_E_RUNTIME) || error_is(c->runtime->failure, OXP_E_RUNTIME);
        return OXP_OK;
    }
    if (status || t->search->reason == SEARCH_FAILS)
        return status;
    if (!t->simulated)
        OXP_TRY(prepare_judging(t));
    OXP_TRY(find_wrong(t));
    /* An error within one node's bound can grow past every limit in the next, as when Sigmoid gives
     * 0 to Log. What the nodes also give unoptimised is not the optimiser's doing. But the runtime
     * rewrites some neighbours at every level, so only nodes that ran apart can clear it. */
    if (t->wrong && t->baseline == BASELINE_NONE)
        OXP_TRY(judge_beside(t, BASELINE_TOGETHER));
    if (!t->wrong && t->baseline == BASELINE_TOGETHER)
        OXP_TRY(judge_beside(t, BASELINE_TRUSTED));
    *is_wrong = t->wrong != NULL;
    return OXP_OK;
}
