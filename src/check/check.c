/* A whole check: its samples, its links and its verdict. */
#include "check/judge_sample.h"
#include "check/ranking.h"
#include "check/runtime/runtime.h"
#include "check/sources/sources.h"
#include "check/verdict.h"
#include "check/witnesses.h"
#include "model/validate.h"
#include <string.h>

static oxp_status report_problem(checker *c, const model_problem *problem)
{
    if (problem->kind == PROBLEM_REMARK || !problem->node)
        return findings_note(c->found, problem->node, "%s", problem->detail);
    if (problem->kind == PROBLEM_UNKNOWN_OP)
        return sim_supports(problem->node)
                   ? findings_note(c->found, problem->node, "%s", problem->detail)
                   : OXP_OK;
    finding *f = pointer_get(&c->found->culprit_of, problem->node);
    if (f)
        return checker_append(c, f, "%s", problem->detail);
    window alone = window_of_node(problem->node);
    OXP_TRY(finding_new(&f, c->found, &alone, 0));
    f->blame = BLAME_MODEL;
    f->invalid = true;
    OXP_TRY(checker_append(c, f, "invalid: %s", problem->detail));
    return findings_add_culprit(c->found, f);
}

static oxp_status validate(checker *c)
{
    problem_list problems = {0};
    OXP_TRY(model_validate(&problems, &c->referee.memory, c->model));
    for (size_t i = 0; i < problems.count; i++)
        OXP_TRY(report_problem(c, &problems.items[i]));
    return OXP_OK;
}

static oxp_status name_links(checker *c)
{
    const check_options *options = c->options;
    check_findings *found = c->found;
    if (options->recording)
        found->tested = arena_printf(&found->memory, "the recording %s", options->recording_name);
    else if (options->runtime)
        found->tested = arena_printf(&found->memory, "%s", engine_name(options->runtime));
    if ((options->recording || options->runtime) && !found->tested)
        return error_memory();
    found->against = options->against_name;
    return OXP_OK;
}

static oxp_status judge_samples(checker *c, sample_source source, witness_search *witnesses)
{
    for (;;) {
        check_sample next = {.number = c->found->samples + c->found->witnesses.count};
        bool done = false;
        oxp_status status = source.next(&done, &next, source.context, c);
        if (status || done) {
            sample_free(&next);
            return status;
        }
        sample_free(&c->sample);
        c->sample = next;
        OXP_TRY(engine_await(c->options->runtime));
        double before = sim_work(c->referee.sim);
        OXP_TRY(sample_judge(c));
        if (next.number == 0)
            OXP_TRY(witnesses_start(witnesses, c, sim_work(c->referee.sim) - before));
    }
}

static oxp_status check(checker *c, witness_search *witnesses)
{
    const check_options *options = c->options;
    OXP_TRY(ARENA_NEW(&c->domains, &c->referee.memory, c->model->value_count));
    OXP_TRY(validate(c));
    if (c->options->runtime)
        OXP_TRY(runtime_open(c));
    OXP_TRY(judge_samples(c, samples_drawn(&(drawn_samples){0}), witnesses));
    if (!options->saved && !options->recording && !checker_keeps_to_samples(c))
        OXP_TRY(judge_samples(c, witnesses_source(witnesses), witnesses));
    OXP_TRY(reference_conclude(c));
    OXP_TRY(name_links(c));
    OXP_TRY(runtime_conclude(c));
    OXP_TRY(culprits_rank(c));
    return verdict_decide(c);
}

oxp_status check_model(check_findings *out, const oxp_model *model, const check_options *options)
{
    OXP_TRY(findings_init(out, model));
    out->wants_pictures = options->pictures;
    simulator *sim;
    OXP_TRY(sim_new(&sim, &options->simulator));
    checker c = {
        .model = model, .options = options, .found = out, .rounding = arithmetic_of_runtime()};
    oxp_status status = referee_init(&c.referee, model, sim, options->runtime);
    witness_search witnesses = {0};
    if (!status)
        status = check(&c, &witnesses);
    witnesses_free(&witnesses);
    reference_close(&c);
    sample_free(&c.sample);
    runtime_close(&c);
    oxp_error_free(c.deployment.refusal);
    referee_free(&c.referee);
    sim_free(sim);
    return status;
}
