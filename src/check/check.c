/* A whole check: its samples, its links and its verdict. */
#include "check/checker.h"

#include "check/measure.h"
#include "check/tolerance.h"
#include "engine/outputs.h"
#include "model/validate.h"
#include <string.h>

enum {
    ENOUGH_NUMBERS = 32,
    MOST_DRAWS = 8,
    SMALL_MODEL_BYTES = 16 << 20,
};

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

static oxp_status add_weight_bytes(void *context, oxp_node *node)
{
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = node->inputs.items[i];
        const oxp_tensor *weight = value ? value_constant(value) : NULL;
        if (weight && value->uses.items[0].node == node)
            *(size_t *)context += tensor_bytes(weight);
    }
    return OXP_OK;
}

static size_t weight_bytes(const checker *c)
{
    size_t bytes = 0;
    oxp_error_free(graph_walk(c->model->graph, add_weight_bytes, &bytes));
    return bytes;
}

/* A deployed session maps the weights and packs a copy of them. */
bool checker_exceeds_memory(const checker *c)
{
    return c->options->max_memory && weight_bytes(c) > c->options->max_memory / 3;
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

static bool is_all_nan(const oxp_tensor *t)
{
    return tensor_holds_numbers(t) && t->count && !tensor_is_finite(t) &&
           tensor_statistics(t).nan == t->count;
}

/* What an output's agreement with the other side's leaves open. */
static oxp_status qualify_output(checker *c, const oxp_value *output, const oxp_tensor *ours,
                                 const oxp_tensor *theirs)
{
    if (output->producer && is_all_nan(ours) && is_all_nan(theirs))
        return coverage_unchecked(c->found, output->producer,
                                  "\"%.*s\" is NaN throughout on both sides, which proves nothing: "
                                  "give other inputs, with -i or --range",
                                  STR_ARG(output->name));
    if (!c->options->reference || !tensor_holds_numbers(ours) || !tensor_holds_numbers(theirs) ||
        ours->type == theirs->type || (dtype_is_float(ours->type) && dtype_is_float(theirs->type)))
        return OXP_OK;
    return findings_note(c->found, NULL, "the output \"%.*s\" is %s, and the reference's is %s",
                         STR_ARG(output->name), dtype_name(ours->type), dtype_name(theirs->type));
}

static oxp_status report_outputs(checker *c)
{
    check_findings *found = c->found;
    const value_list *outputs = &c->model->graph->outputs;
    bool tested = c->options->recording || c->options->runtime;
    bool against = c->options->saved || c->options->reference;
    for (size_t i = 0; i < outputs->count; i++) {
        const oxp_value *value = outputs->items[i];
        const oxp_tensor *simulated = c->simulated ? envelope_find(&c->whole, value)->right : NULL;
        OXP_TRY(checker_declared_type(c, value, simulated));
        const oxp_tensor *own = frame_own(&c->candidate, value);
        const oxp_tensor *candidate = own || (tested && !against) ? own : simulated;
        const oxp_tensor *expected = against ? frame_own(&c->expected, value)
                                     : own   ? simulated
                                             : NULL;
        output_finding output = {value, (oxp_tensor *)candidate, candidate && expected};
        output.detail = pointer_get(&c->disagrees, value);
        output.agrees = output.compared && !output.detail;
        if (output.compared) {
            output.distance = tensor_distance_between(candidate, expected);
            OXP_TRY(tolerance_apply(c, &output, expected));
            OXP_TRY(against ? qualify_output(c, value, candidate, expected) : OXP_OK);
        }
        if (!c->shown)
            continue;
        OXP_TRY(VEC_PUSH(&found->memory, &found->outputs, output));
        tensor_ref(candidate);
        if (candidate)
            OXP_TRY(frame_put(&c->candidate, value, candidate));
    }
    if (c->sample == 0)
        outputs_warn_if_degenerate(c->options->watcher, c->model->graph, &c->candidate,
                                   c->generated > 0);
    return OXP_OK;
}

static oxp_status leave_rest_unchecked(checker *c)
{
    const node_list *nodes = &c->model->graph->nodes;
    str label = node_label(c->stopped);
    for (size_t i = 0; i < nodes->count; i++)
        if (c->found->coverage[nodes->items[i]->id].state < NODE_CHECKED)
            OXP_TRY(coverage_unchecked(c->found, nodes->items[i],
                                       "the check stopped at %.*s, which nothing could run",
                                       STR_ARG(label)));
    return OXP_OK;
}

/* A handful of made-up numbers may all be negative, say, and miss half of what a node does. So a
 * small model with few inputs gets some more draws of the same sizes. */
static size_t draws_needed(const checker *c)
{
    size_t numbers = 0;
    const value_list *inputs = &c->model->graph->inputs;
    const check_options *options = c->options;
    for (size_t i = 0; i < inputs->count; i++) {
        const oxp_tensor *input = frame_own(&c->inputs, inputs->items[i]);
        numbers += input && dtype_is_float(input->type) ? input->count : 0;
    }
    if (!c->generated || !numbers || options->saved || options->recording ||
        weight_bytes(c) > SMALL_MODEL_BYTES)
        return 1;
    return MIN((ENOUGH_NUMBERS + numbers - 1) / numbers, MOST_DRAWS);
}

static oxp_status make_inputs(checker *c)
{
    input_options how = *c->options->inputs;
    bool same_sizes = c->options->samples == 0;
    how.seed += same_sizes ? c->sample : 0;
    how.partner = c->options->reference;
    how.watcher = c->sample ? NULL : how.watcher;
    OXP_TRY(ARENA_NEW(&c->made_up, &c->memory, c->model->value_count));
    how.made_up = c->made_up;
    OXP_TRY(inputs_make(&c->inputs, &c->generated, c->model, &how, same_sizes ? 0 : c->sample));
    if (c->sample == 0)
        c->samples = same_sizes ? draws_needed(c) : c->options->samples;
    if (c->sample == 0 && c->samples > 1 && !c->generated)
        monitor_warn(how.watcher, "no input is generated, so all %zu samples have the same inputs",
                     c->samples);
    return OXP_OK;
}

static oxp_status check_sample(checker *c)
{
    check_findings *found = c->found;
    const oxp_graph *graph = c->model->graph;
    c->shown = found->failed_samples.count == 0;
    if (c->shown)
        findings_forget_sample(found);
    size_t faults = c->sample ? found->faults : 0, failures = c->tolerance_failures;
    OXP_TRY(make_inputs(c));
    c->whole = (envelope){&c->referee, c->rounding, window_of_graph(graph), &c->inputs};
    OXP_TRY(envelope_add_targets(&c->whole, graph->outputs.items, graph->outputs.count));
    OXP_TRY(run_links(c));
    OXP_TRY(report_outputs(c));
    if (c->stopped)
        OXP_TRY(leave_rest_unchecked(c));
    found->samples++;
    if (tolerance_given(&c->options->tolerance) ? c->tolerance_failures > failures
                                                : found->faults > faults)
        OXP_TRY(findings_sample_failed(found, c->sample, graph, &c->inputs));
    return OXP_OK;
}

static void end_sample(checker *c)
{
    envelope_free(&c->whole);
    frame_clear(&c->inputs);
    frame_clear(&c->candidate);
    frame_clear(&c->expected);
    frame_clear(&c->referee.draws);
    arena_free(&c->memory);
    c->simulated = c->incomplete_run = c->vouched = false;
    c->stopped = NULL;
    c->disagrees = c->layer_of = c->suspect_bodies = (pointer_map){0};
    memset(&c->body_plans, 0, sizeof c->body_plans);
}

static oxp_status note_stale_shapes(checker *c)
{
    if (!c->stale_values.count || c->found->culprits.count)
        return OXP_OK;
    const oxp_value *first = c->stale_values.items[0];
    const char *why = pointer_get(&c->stale, first);
    if (c->stale_values.count == 1)
        return findings_note(c->found, first->producer, "%s", why);
    return findings_note(c->found, first->producer, "%s; `onnxprobe trace` lists %zu more such",
                         why, c->stale_values.count - 1);
}

/* Some nodes were only simulated. Those in a body share their holder's fate, and those that no
 * output needs would not run in a deployed session at all. */
static oxp_status settle_coverage(checker *c, bool compared)
{
    const oxp_graph *graph = c->model->graph;
    window live;
    OXP_TRY(window_behind(&live, &c->referee.memory, graph, graph->outputs.items,
                          graph->outputs.count, NULL, NULL));
    for (size_t id = 0; id < c->model->node_count; id++) {
        node_coverage *entry = &c->found->coverage[id];
        if (entry->state != NODE_EXECUTED)
            continue;
        const oxp_node *holder = node_within(entry->node, graph);
        bool constant = node_is(entry->node, "Constant");
        if (!window_has(&live, holder))
            entry->state = NODE_NOT_EXECUTED;
        else if (c->found->coverage[holder->id].state == NODE_CHECKED || (compared && constant))
            entry->state = NODE_CHECKED;
        else
            OXP_TRY(coverage_unchecked(c->found, entry->node, "%s",
                                       compared ? "no tensor after it could be compared"
                                                : "there is nothing to compare the simulator with: "
                                                  "add --against, or leave out --engine sim"));
    }
    return OXP_OK;
}

static oxp_status decide(checker *c)
{
    check_findings *found = c->found;
    const check_options *options = c->options;
    bool compared = options->runtime || options->recording || options->saved || options->reference;
    bool complete = compared;
    OXP_TRY(note_stale_shapes(c));
    OXP_TRY(settle_coverage(c, compared));
    for (size_t id = 0; id < c->model->node_count; id++)
        complete &= found->coverage[id].state != NODE_UNCHECKED;
    bool all_compared = true;
    for (size_t i = 0; i < found->outputs.count; i++)
        all_compared &= found->outputs.items[i].compared;
    if (tolerance_given(&options->tolerance))
        OXP_TRY(tolerance_decide(c, &complete));
    found->verdict = found->faults              ? VERDICT_MISMATCH
                     : complete && all_compared ? VERDICT_MATCH
                                                : VERDICT_INCOMPLETE;
    if (!c->refusal)
        return OXP_OK;
    if (found->verdict == VERDICT_MISMATCH)
        return found->blamed[BLAME_MODEL]
                   ? findings_note(found, NULL, "%s", oxp_error_message(c->refusal))
                   : OXP_OK;
    return error_new(OXP_E_RUNTIME, "%s", oxp_error_message(c->refusal));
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

static oxp_status check_samples(checker *c)
{
    OXP_TRY(validate(c));
    for (c->samples = 1; c->sample < c->samples; c->sample++) {
        oxp_status status = check_sample(c);
        end_sample(c);
        OXP_TRY(status);
        if (!c->options->samples && (c->found->faults || c->refusal))
            break;
    }
    OXP_TRY(name_links(c));
    return decide(c);
}

oxp_status check_model(check_findings *out, const oxp_model *model, const check_options *options)
{
    OXP_TRY(findings_init(out, model));
    out->wants_pictures = options->pictures;
    simulator *sim;
    OXP_TRY(sim_new(&sim, &options->simulator));
    checker c = {.model = model, .options = options, .found = out, .rounding = {RUNTIME_UNITS}};
    oxp_status status = referee_init(&c.referee, model, sim, options->runtime);
    if (!status)
        status = check_samples(&c);
    oxp_error_free(c.refusal);
    referee_free(&c.referee);
    sim_free(sim);
    return status;
}
