/* Finding the setting of the runtime under which some wrong nodes are right. */
#include "check/runtime/minimise.h"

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
