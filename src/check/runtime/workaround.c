/* Finding the setting of the runtime under which some wrong nodes are right. */
#include "check/runtime/minimise.h"

#include "check/explain/saturation.h"
#include <string.h>

static oxp_status cured_by(bool *cured, subgraph_run *t, const engine_setting *setting)
{
    bool wrong = true;
    t->request.setting = setting;
    oxp_status status = subgraph_run_judge(&wrong, t);
    t->request.setting = NULL;
    *cured = !wrong && !t->failure;
    return status;
}

/* NULL entries of `passes` are left on. */
static oxp_status cured_without(bool *cured, subgraph_run *t, const pass_list *passes)
{
    arena memory = {0};
    engine_setting setting;
    oxp_status status =
        engine_without_passes(&setting, &memory, t->search->c->referee.runtime, passes);
    if (!status)
        status = cured_by(cured, t, &setting);
    arena_free(&memory);
    return status;
}

/* Switches passes on again, in ever smaller groups, as long as the result stays right. */
static oxp_status shrink_passes(subgraph_run *t, pass_list *passes, arena *memory)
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

static oxp_status find_passes(subgraph_run *t, finding *f)
{
    checker *c = t->search->c;
    arena *memory = &c->found->memory;
    pass_list passes = {0};
    oxp_status status = engine_passes(&passes, memory, c->referee.runtime);
    if (runtime_failed(status)) {
        oxp_error_free(status);
        return OXP_OK;
    }
    OXP_TRY(status);
    bool cured = false;
    if (passes.count)
        OXP_TRY(cured_without(&cured, t, &passes));
    if (cured)
        OXP_TRY(shrink_passes(t, &passes, memory));
    for (size_t i = 0; cured && i < passes.count; i++)
        if (passes.items[i])
            OXP_TRY(VEC_PUSH(memory, &f->passes, passes.items[i]));
    return OXP_OK;
}

static oxp_status prescribe(checker *c, finding *f, engine_setting setting)
{
    f->fix = setting.advice;
    return VEC_PUSH(&c->found->memory, &f->remedy.config, setting);
}

oxp_status subgraph_run_find_workaround(subgraph_run *t, finding *f)
{
    checker *c = t->search->c;
    OXP_TRY(find_passes(t, f));
    if (f->passes.count) {
        engine_setting setting;
        OXP_TRY(engine_without_passes(&setting, &c->found->memory, c->referee.runtime, &f->passes));
        return prescribe(c, f, setting);
    }
    setting_list settings = {0};
    OXP_TRY(engine_workarounds(&settings, &c->found->memory, c->referee.runtime));
    for (size_t i = 0; i < settings.count; i++) {
        bool cured;
        OXP_TRY(cured_by(&cured, t, &settings.items[i]));
        if (cured)
            return prescribe(c, f, settings.items[i]);
    }
    return checker_append(c, f, "the runtime rewrites this at every level");
}

static oxp_status avoid_saturation(subgraph_run *t, finding *f)
{
    checker *c = t->search->c;
    const engine_setting *setting = engine_unsaturated(c->referee.runtime);
    bool cured = false;
    if (setting)
        OXP_TRY(cured_by(&cured, t, setting));
    return cured ? prescribe(c, f, *setting) : OXP_OK;
}

oxp_status subgraph_run_saturates(bool *out, subgraph_run *t, finding *f)
{
    *out = false;
    if (t->wrong)
        OXP_TRY(saturation_explains(out, &t->envelope, t->wrong, frame_own(&t->got, t->wrong),
                                    envelope_find(&t->envelope, t->wrong)->right, &t->judgement));
    if (!*out)
        return OXP_OK;
    OXP_TRY(saturation_describe(t->search->c, f));
    return avoid_saturation(t, f);
}

oxp_status workaround_for_saturation(bool *needless, checker *c, const oxp_node *node,
                                     const frame *scope, finding *f)
{
    fault_search search = {c, SEARCH_WRONG, node->graph, scope, .without_quantisers = true};
    subgraph_run t;
    oxp_status status = subgraph_run_open(&t, &search, window_of_node(node).nodes, 1);
    t.baseline = BASELINE_REFUSED;
    if (!status)
        status = cured_by(needless, &t, NULL);
    if (!status && !*needless)
        status = avoid_saturation(&t, f);
    subgraph_run_free(&t);
    return status;
}

static oxp_status mends_outputs(bool *out, checker *c, const engine_setting *setting)
{
    engine_request request = engine_request_deployed(c->model);
    request.setting = setting;
    frame got = {0};
    oxp_status status =
        engine_run(c->referee.runtime, &request, &c->sample.inputs, frame_sink(&got));
    *out = !status;
    for (size_t i = 0; !status && *out && i < request.wanted_count; i++)
        status = envelope_accepts(out, &c->sample.whole, request.wanted[i],
                                  frame_own(&got, request.wanted[i]), NULL);
    frame_clear(&got);
    if (!runtime_failed(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

oxp_status workaround_confirm(checker *c)
{
    finding *cured = NULL;
    for (size_t i = 0; i < c->found->culprits.count; i++) {
        finding *f = c->found->culprits.items[i];
        if (!finding_is_saturation(f) || !f->fix)
            return OXP_OK;
        cured = f->sample == c->sample.number ? f : cured;
    }
    if (!cured || !c->sample.simulated || c->options->max_memory || c->referee.draws.count)
        return OXP_OK;
    bool mends;
    OXP_TRY(mends_outputs(&mends, c, &cured->remedy.config.items[0]));
    if (!mends) {
        cured->fix = NULL;
        cured->remedy = (remedy){0};
    }
    return OXP_OK;
}
