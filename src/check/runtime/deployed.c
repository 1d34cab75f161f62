/* The runtime's link: each node alone, and then the run that is deployed. */
#include "check/runtime/drift.h"
#include "check/runtime/minimise.h"
#include "check/runtime/opaque.h"
#include "check/sharpness.h"

#include <math.h>

typedef struct deployed_run {
    engine_request request;
    value_list draws;
} deployed_run;

/* Nothing is exposed but random draws, without which nothing after them could be judged. */
static oxp_status plan_deployed(deployed_run *out, checker *c)
{
    const oxp_graph *graph = c->model->graph;
    runtime_state *state = c->runtime;
    value_list wanted = {0};
    for (size_t i = 0; i < graph->outputs.count; i++)
        OXP_TRY(VEC_PUSH(&state->memory, &wanted, graph->outputs.items[i]));
    *out = (deployed_run){engine_request_deployed(c->model)};
    for (size_t n = 0; n < graph->nodes.count; n++) {
        window alone = window_of_node(graph->nodes.items[n]);
        if (node_is_random(graph->nodes.items[n]))
            OXP_TRY(window_products(&out->draws, &c->sample.memory, &alone));
    }
    for (size_t i = 0; i < out->draws.count; i++)
        if (!out->draws.items[i]->is_output)
            OXP_TRY(VEC_PUSH(&state->memory, &wanted, out->draws.items[i]));
    out->request.wanted = wanted.items;
    out->request.wanted_count = wanted.count;
    /* The replay needs the draws, and nothing else of this run. */
    out->request.ahead = runtime_works_ahead(c) && !out->draws.count;
    return OXP_OK;
}

static oxp_status prepare_deployed(checker *c, const deployed_run *run)
{
    engine_plan **plan = &c->runtime->deployed;
    return *plan ? OXP_OK
                 : engine_prepare(plan, c->referee.runtime, &run->request, &c->sample.inputs);
}

static oxp_status run_deployed(checker *c, const deployed_run *run)
{
    runtime_state *state = c->runtime;
    OXP_TRY(monitor_tick(c->options->watcher, "running the deployed session", 0, 0));
    OXP_TRY(prepare_deployed(c, run));
    oxp_status status =
        engine_plan_run(state->deployed, &c->sample.inputs, frame_sink(&c->sample.candidate));
    if (!state->keeps_sessions) {
        engine_plan_free(state->deployed);
        state->deployed = NULL;
    }
    for (size_t i = 0; !status && i < run->draws.count; i++)
        status = frame_put(&c->referee.draws, run->draws.items[i],
                           frame_own(&c->sample.candidate, run->draws.items[i]));
    return status;
}

typedef struct deployed_state {
    bool unexplained; /* an output is wrong, and not in the way that it was with each node alone */
    bool loose;
} deployed_state;

static oxp_status judge_output(deployed_state *state, checker *c, const oxp_value *output,
                               const oxp_tensor *exposed)
{
    const oxp_tensor *deployed = frame_own(&c->sample.candidate, output);
    if (c->runtime->unproved)
        exposed = NULL;
    bool repeats = exposed && tensor_equal(deployed, exposed), agrees = true;
    bool faultless = !c->found->blamed[BLAME_RUNTIME];
    if (exposed && !repeats && !c->runtime->deviates.count)
        OXP_TRY(envelope_learn(&c->sample.whole, output, exposed));
    if (!repeats) {
        OXP_TRY(envelope_accepts(&agrees, &c->sample.whole, output, deployed, exposed));
        state->unexplained |= !agrees;
        state->loose |= c->referee.roles.quantised ||
                        envelope_looseness(&c->sample.whole, output) > LOOSE_LIMIT;
        if (agrees && !state->loose)
            sharpness_limit(c, output, envelope_sensitivity(&c->sample.whole, output));
    }
    return agrees && faultless ? OXP_OK : checker_judge_candidate(c, output);
}

static bool overflow_reaches_outputs(const checker *c)
{
    for (size_t i = 0; c->sample.whole.overflowed && i < c->sample.whole.targets.count; i++) {
        tensor_stats stats = tensor_statistics(c->sample.whole.targets.items[i]->right);
        if (stats.nan || stats.inf)
            return true;
    }
    return false;
}

/* A search of the whole model holds all its tensors, twice, and a saved copy of its weights. */
static oxp_status minimise_within_memory(search_result *out, checker *c, search_reason reason,
                                         const footprint *sizes)
{
    size_t limit = c->options->max_memory, bytes = sizes->all_made;
    const node_list *nodes = &c->model->graph->nodes;
    for (size_t i = 0; limit && i < nodes->count; i++)
        bytes += node_weight_bytes(nodes->items[i]);
    if (!limit || bytes <= limit / 5)
        return minimise_model(out, c, reason);
    OXP_TRY(minimise_in_windows(out, c, reason, sizes));
    return findings_note(c->found, NULL,
                         "to stay within --max-memory, the optimised run was searched in %zu "
                         "overlapping windows",
                         out->windows);
}

static oxp_status judge_deployed(checker *c, const frame *exposed, const footprint *sizes)
{
    deployed_state state = {0};
    const value_list *outputs = &c->model->graph->outputs;
    OXP_TRY(monitor_tick(c->options->watcher, "judging the deployed run", 0, 0));
    for (size_t i = 0; i < outputs->count; i++)
        OXP_TRY(judge_output(&state, c, outputs->items[i], frame_own(exposed, outputs->items[i])));

    /* A runtime that computes in float32 hides an overflow that another device would have. */
    if (c->sample.whole.overflowed && (state.unexplained || overflow_reaches_outputs(c)))
        return checker_overflow(c, &c->sample.whole);
    search_result search = {0};
    bool doubtful =
        state.loose || c->runtime->suspect_bodies.count || c->runtime->suspect_regions.count;
    if ((state.unexplained || doubtful) && !engine_can(c->referee.runtime).whole_model_only)
        OXP_TRY(minimise_within_memory(&search, c,
                                       state.unexplained ? SEARCH_WRONG : SEARCH_DOUBTFUL, sizes));
    if (search.faults || c->found->blamed[BLAME_RUNTIME])
        return OXP_OK;
    if (state.unexplained && !search.vouched) {
        findings_blame(c->found, runtime_is_opaque(c) ? BLAME_RUNTIME : BLAME_OPTIMIZER);
        return OXP_OK;
    }
    c->sample.disagrees = (pointer_map){0};
    return drift_explain(c);
}

/* Takes `failure`. */
static oxp_status explain_failure(checker *c, oxp_status failure, const footprint *sizes)
{
    oxp_status status = OXP_OK;
    search_result search = {0};
    bool each_node_ran = !c->sample.stopped && !c->runtime->incomplete_run;
    if (each_node_ran) {
        c->runtime->failure = failure;
        status = minimise_within_memory(&search, c, SEARCH_FAILS, sizes);
        c->runtime->failure = NULL;
    }
    if (!status && each_node_ran && !search.faults && !error_is(failure, OXP_E_RUNTIME)) {
        findings_blame(c->found, BLAME_RUNTIME);
        status = findings_note(c->found, NULL, "%s", oxp_error_message(failure));
    }
    /* The nodes at fault are named as unchecked, and the rest of the answer stands. */
    bool told = c->runtime->incomplete_run && (runtime_is_opaque(c) || c->runtime->outlasted);
    c->deployment.outputs_in_doubt |= told;
    if (told && !status && c->sample.number == 0)
        status = findings_note(c->found, NULL, "the model does not run whole: %s",
                               bare_message(failure, c->model->graph->nodes.items[0]));
    if (c->deployment.refusal || told)
        oxp_error_free(failure);
    else
        c->deployment.refusal = failure;
    return status;
}

/* With no deployed run, the outputs under test are those of the nodes run one by one. */
static oxp_status judge_in_windows(search_result *search, checker *c, const frame *exposed,
                                   const footprint *sizes)
{
    OXP_TRY(minimise_in_windows(search, c, SEARCH_WRONG, sizes));
    c->deployment.outputs_in_doubt |= search->faults > 0;
    const value_list *outputs = &c->model->graph->outputs;
    for (size_t i = 0; i < outputs->count; i++) {
        OXP_TRY(frame_put(&c->sample.candidate, outputs->items[i],
                          frame_own(exposed, outputs->items[i])));
        if (c->found->blamed[BLAME_RUNTIME])
            OXP_TRY(checker_judge_candidate(c, outputs->items[i]));
    }
    if (overflow_reaches_outputs(c))
        return checker_overflow(c, &c->sample.whole);
    return c->found->faults ? OXP_OK : drift_explain(c);
}

static oxp_status judge_too_large(checker *c, const frame *exposed, const footprint *sizes)
{
    search_result search;
    OXP_TRY(judge_in_windows(&search, c, exposed, sizes));
    return findings_note(c->found, NULL,
                         "to stay within --max-memory, the model was not deployed whole: %zu "
                         "overlapping windows of it ran at the deployed optimisation level, and "
                         "its outputs are those of the nodes run one by one",
                         search.windows);
}

/* The optimiser's time grows faster than the graph, so a session that is late need not hang, and
 * halving it would wait as long again many times. A real hang shows in a small window too. */
static oxp_status judge_too_slow(checker *c, const frame *exposed, const footprint *sizes)
{
    search_result search;
    OXP_TRY(judge_in_windows(&search, c, exposed, sizes));
    frame_clear(&c->sample.candidate);
    c->deployment.outputs_in_doubt = true;
    if (search.faults && search.windows == 1)
        return OXP_OK;
    const value_list *outputs = &c->model->graph->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        if (outputs->items[i]->producer)
            OXP_TRY(coverage_unchecked(c->found, outputs->items[i]->producer,
                                       "the deployed session did not reach it within --timeout"));
    return findings_note(c->found, NULL,
                         "the deployed session did not finish within --timeout, so it was not "
                         "checked; each node was, alone and in %zu overlapping windows at the "
                         "deployed optimisation level. Raise --timeout, or optimise less",
                         search.windows);
}

static oxp_status note_overdraft(checker *c, const footprint *sizes)
{
    size_t limit = c->options->max_memory;
    if (!limit || sizes->least <= limit)
        return OXP_OK;
    return findings_note(c->found, NULL,
                         "--max-memory could not be kept to: %.*s needs about %zu MiB at once",
                         STR_ARG(node_label(sizes->fullest)), (sizes->least >> 20) + 1);
}

/* Runs the model as deployed, unless it is `too_large`, and node by node. The caller frees
 * *failure, which is the runtime's on the first, whatever this returns. */
static oxp_status run_both_ways(oxp_status *failure, frame *exposed, footprint *sizes, checker *c,
                                bool too_large)
{
    deployed_run run;
    OXP_TRY(plan_deployed(&run, c));
    *failure = too_large           ? OXP_OK
               : run.request.ahead ? prepare_deployed(c, &run)
                                   : run_deployed(c, &run);
    if (!*failure || runtime_failed(*failure)) {
        OXP_TRY(checker_take_engine_arithmetic(c));
        c->sample.whole.model = c->rounding;
        OXP_TRY(replay_model(exposed, sizes, c));
        OXP_TRY(note_overdraft(c, sizes));
    }
    if (run.request.ahead && !*failure)
        *failure = run_deployed(c, &run);
    oxp_status other = runtime_failed(*failure) ? OXP_OK : *failure;
    *failure = other ? OXP_OK : *failure;
    return other;
}

static oxp_status check_runtime(checker *c, frame *exposed)
{
    /* A deployed session maps the weights and packs a copy of them. */
    size_t limit = c->options->max_memory;
    size_t first_culprit = c->found->culprits.count;
    bool in_windows = limit && !engine_can(c->referee.runtime).whole_model_only &&
                      graph_weight_bytes(c->model->graph) > limit / 3;
    footprint sizes = {0};
    oxp_status failure = OXP_OK;
    oxp_status status = run_both_ways(&failure, exposed, &sizes, c, in_windows);
    bool late =
        error_is(failure, OXP_E_TIMEOUT) && !c->sample.stopped && !c->runtime->incomplete_run;
    if (status || late)
        oxp_error_free(failure);
    OXP_TRY(status);
    if (late)
        return judge_too_slow(c, exposed, &sizes);
    if (failure)
        return explain_failure(c, failure, &sizes);
    if (c->sample.stopped)
        return OXP_OK;
    if (in_windows)
        return judge_too_large(c, exposed, &sizes);
    OXP_TRY(judge_deployed(c, exposed, &sizes));
    return runtime_is_opaque(c) ? opaque_conclude(c, exposed, first_culprit) : OXP_OK;
}

oxp_status link_runtime(checker *c)
{
    frame exposed = {0};
    oxp_status status = check_runtime(c, &exposed);
    frame_clear(&exposed);
    if (!status)
        status = workaround_confirm(c);
    runtime_end_sample(c);
    return status;
}
