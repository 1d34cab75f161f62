/* Running some nodes optimised, and finding the setting that makes them right. */
#include "check/hunt.h"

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

oxp_status trial_open(trial *out, const hunt *h, oxp_node *const *nodes, size_t count)
{
    checker *c = h->c;
    *out = (trial){.hunt = h, .envelope = {&c->referee, c->rounding, {0}, h->values}};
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
        .level = c->options->level,
        .annotations = true,
        .fixed_shapes = true,
    };
    return OXP_OK;
}

static void forget_run(trial *t)
{
    frame_clear(&t->got);
    judgement_free(&t->judgement);
    oxp_error_free(t->failure);
    t->failure = NULL;
    t->wrong = NULL;
}

void trial_free(trial *t)
{
    forget_run(t);
    frame_clear(&t->unoptimised);
    envelope_free(&t->envelope);
}

static oxp_status prepare_judging(trial *t)
{
    checker *c = t->hunt->c;
    const window *w = &t->envelope.window;
    t->simulated = true;
    OXP_TRY(envelope_simulate(&t->envelope));
    bool deviates = false;
    for (size_t i = 0; i < w->count; i++)
        deviates |= pointer_get(&c->deviates, w->nodes[i]) != NULL;
    t->baseline = deviates ? BASELINE_TRUSTED : BASELINE_NONE;
    return deviates ? run_exposed(&t->unoptimised, c->referee.runtime, w, t->hunt->values) : OXP_OK;
}

static oxp_status find_wrong(trial *t)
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
static oxp_status judge_beside(trial *t, trial_baseline baseline)
{
    const window *w = &t->envelope.window;
    size_t step = baseline == BASELINE_TOGETHER ? w->count : 1;
    t->baseline = baseline;
    frame_clear(&t->unoptimised);
    t->unoptimised.outer = t->hunt->values;
    for (size_t i = 0; i < w->count; i++)
        if (node_has_body(w->nodes[i]))
            return find_wrong(t);
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i < w->count; i += step)
        status = run_exposed(&t->unoptimised, t->hunt->c->referee.runtime,
                             &(window){w->graph, w->nodes + i, step}, &t->unoptimised);
    if (status && !runtime_failed(status))
        return status;
    if (status)
        frame_clear(&t->unoptimised);
    oxp_error_free(status);
    return find_wrong(t);
}

oxp_status trial_run(bool *is_wrong, trial *t)
{
    checker *c = t->hunt->c;
    *is_wrong = false;
    forget_run(t);
    if (!t->request.wanted_count)
        return OXP_OK;
    OXP_TRY(monitor_tick(c->options->watcher, "narrowing the optimiser's fault", 0, 0));
    oxp_status status =
        engine_run(c->referee.runtime, &t->request, t->hunt->values, frame_sink(&t->got));
    if (runtime_failed(status)) {
        /* A cut can be refused for reasons of its own, such as a stale shape on its input. */
        t->failure = status;
        *is_wrong = !error_is(status, OXP_E_RUNTIME) || error_is(c->failure, OXP_E_RUNTIME);
        return OXP_OK;
    }
    if (status || t->hunt->reason == HUNT_FAILS)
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

static void join_passes(buffer *out, const pass_list *passes)
{
    for (size_t i = 0; i < passes->count; i++)
        if (passes->items[i])
            buffer_printf(out, "%s%s", out->size ? ";" : "", passes->items[i]);
}

/* NULL entries of `passes` are left on. */
static oxp_status cured_without(bool *cured, trial *t, const pass_list *passes)
{
    buffer names = {0};
    join_passes(&names, passes);
    t->request.disabled_passes = buffer_text(&names);
    bool wrong = true;
    oxp_status status = buffer_status(&names);
    if (!status)
        status = trial_run(&wrong, t);
    *cured = !wrong && !t->failure;
    t->request.disabled_passes = NULL;
    buffer_free(&names);
    return status;
}

/* Switches passes on again, in ever smaller groups, as long as the result stays right. */
static oxp_status shrink_passes(trial *t, pass_list *passes, arena *memory)
{
    const char **saved;
    OXP_TRY(ARENA_NEW(&saved, memory, passes->count));
    for (size_t group = passes->count / 2 + 1;; group = (group + 1) / 2) {
        for (size_t first = 0; first < passes->count; first += group) {
            size_t size = MIN(group, passes->count - first);
            bool any = false, cured = false;
            for (size_t i = first; i < first + size; i++) {
                saved[i] = passes->items[i];
                any |= saved[i] != NULL;
                passes->items[i] = NULL;
            }
            if (any)
                OXP_TRY(cured_without(&cured, t, passes));
            if (!cured)
                memcpy(&passes->items[first], &saved[first], size * sizeof *saved);
        }
        if (group == 1)
            return OXP_OK;
    }
}

static oxp_status find_passes(trial *t, finding *f)
{
    checker *c = t->hunt->c;
    arena *memory = &c->found->memory;
    pass_list all = {0};
    oxp_status status =
        engine_passes(&all, memory, c->referee.runtime, &t->request, t->hunt->values);
    if (runtime_failed(status)) {
        oxp_error_free(status);
        return OXP_OK;
    }
    OXP_TRY(status);
    /* A single rule says more than the pass that holds many, so those are tried without first. */
    pass_list narrow = {0};
    for (size_t i = 0; i < all.count; i++)
        if (!strstr(all.items[i], "RuleBased"))
            OXP_TRY(VEC_PUSH(memory, &narrow, all.items[i]));
    bool cured;
    pass_list *passes = &narrow;
    OXP_TRY(cured_without(&cured, t, passes));
    if (!cured)
        OXP_TRY(cured_without(&cured, t, passes = &all));
    if (cured)
        OXP_TRY(shrink_passes(t, passes, memory));
    for (size_t i = 0; cured && i < passes->count; i++)
        if (passes->items[i])
            OXP_TRY(VEC_PUSH(memory, &f->passes, passes->items[i]));
    return OXP_OK;
}

static oxp_status find_level(trial *t, finding *f)
{
    static const char *const advice[] = {
        "set the graph optimisation level to ORT_DISABLE_ALL",
        "set the graph optimisation level to ORT_ENABLE_BASIC",
        "set the graph optimisation level to ORT_ENABLE_EXTENDED",
    };
    for (int level = (int)t->hunt->c->options->level - 1; level >= 0 && !f->fix; level--) {
        bool wrong;
        t->request.level = (ort_level)level;
        OXP_TRY(trial_run(&wrong, t));
        if (!wrong && !t->failure)
            f->fix = advice[level];
    }
    return OXP_OK;
}

oxp_status trial_find_cure(trial *t, finding *f)
{
    checker *c = t->hunt->c;
    OXP_TRY(find_passes(t, f));
    if (!f->passes.count) {
        OXP_TRY(find_level(t, f));
        return f->fix ? OXP_OK : checker_append(c, f, "the runtime rewrites this at every level");
    }
    buffer names = {0}, text = {0};
    join_passes(&names, &f->passes);
    buffer_printf(&text, "optimization.disable_specified_optimizers=%s", buffer_text(&names));
    text.failed |= names.failed;
    buffer_free(&names);
    return finding_text(&f->fix, c->found, &text);
}
