/* A whole check: its samples, its links and its verdict. */
#include "check/explain/retype.h"
#include "check/outputs.h"
#include "check/overflow.h"
#include "check/ranking.h"
#include "check/runtime/runtime.h"
#include "check/samples.h"
#include "check/sharpness.h"
#include "check/sources/sources.h"
#include "check/tolerance.h"
#include "check/verdict.h"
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

static oxp_status run_links(checker *c)
{
    const check_options *options = c->options;
    if (options->recording)
        OXP_TRY(link_recording(c));
    else if (options->runtime)
        OXP_TRY(link_runtime(c));
    if (options->reference)
        OXP_TRY(link_reference(c));
    else if (options->saved)
        OXP_TRY(link_framework(c));
    return checker_simulate(c);
}

static oxp_status leave_rest_unchecked(checker *c)
{
    const node_list *nodes = &c->model->graph->nodes;
    str label = node_label(c->sample.stopped);
    for (size_t i = 0; i < nodes->count; i++)
        if (c->found->coverage[nodes->items[i]->id].state < NODE_CHECKED)
            OXP_TRY(coverage_unchecked(c->found, nodes->items[i],
                                       "the check stopped at %.*s, which nothing could run",
                                       STR_ARG(label)));
    return OXP_OK;
}

static oxp_status judge_sample(checker *c)
{
    check_findings *found = c->found;
    check_sample *sample = &c->sample;
    const oxp_graph *graph = c->model->graph;
    sample->shown = found->failed_samples.count == 0;
    if (sample->shown)
        findings_forget_sample(found);
    sample->whole = (envelope){&c->referee, c->rounding, window_of_graph(graph), &sample->inputs};
    OXP_TRY(envelope_add_targets(&sample->whole, graph->outputs.items, graph->outputs.count));

    OXP_TRY(run_links(c));
    OXP_TRY(retype_casts(c));
    OXP_TRY(overflow_review(c));
    OXP_TRY(outputs_report(c));
    sharpness_explain_outputs(c);
    if (sample->stopped)
        OXP_TRY(leave_rest_unchecked(c));
    found->samples++;
    bool failed =
        tolerance_given(&c->options->tolerance) ? sample->outside_tolerance : found->sample_faults;
    found->sample_faults = 0;
    return failed ? findings_sample_failed(found, sample->number, graph, &sample->inputs) : OXP_OK;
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

static oxp_status judge_samples(checker *c, sample_source source)
{
    for (;;) {
        check_sample next = {.number = c->found->samples};
        bool done = false;
        oxp_status status = source.next(&done, &next, source.context, c);
        if (status || done) {
            sample_free(&next);
            return status;
        }
        sample_free(&c->sample);
        frame_clear(&c->referee.draws);
        c->sample = next;
        OXP_TRY(judge_sample(c));
    }
}

static oxp_status check(checker *c)
{
    OXP_TRY(validate(c));
    if (c->options->runtime)
        OXP_TRY(runtime_open(c));
    OXP_TRY(judge_samples(c, samples_drawn(&(drawn_samples){0})));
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
    if (!status)
        status = check(&c);
    sample_free(&c.sample);
    runtime_close(&c);
    oxp_error_free(c.deployment.refusal);
    referee_free(&c.referee);
    sim_free(sim);
    return status;
}
