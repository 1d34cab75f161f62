#include "fix/mixed/trial.h"

#include "fix/compare.h"
#include "fix/mixed/sensitivity.h"
#include "inputs/variations.h"
#include "model/traits.h"
#include "tensor/stats.h"
#include <math.h>

void trials_free(trial_set *t)
{
    for (size_t i = 0; i < t->samples.count; i++) {
        frame_clear(&t->samples.items[i]->inputs);
        frame_clear(&t->samples.items[i]->outputs);
        frame_clear(&t->samples.items[i]->choices);
    }
    arena_free(&t->memory);
}

oxp_status trials_add(trial_set *t, const input_options *how, size_t sample, bool unusual)
{
    trial_sample *s;
    OXP_TRY(ARENA_NEW(&s, &t->memory, 1));
    s->unusual = unusual;
    oxp_status status = inputs_make(&s->inputs, NULL, t->model, how, sample);
    if (!status)
        status = VEC_PUSH(&t->memory, &t->samples, s);
    if (status)
        frame_clear(&s->inputs);
    return status;
}

oxp_status trials_add_unusual(trial_set *t, const input_options *how, const survey *seen)
{
    const frame *usual = &t->samples.items[0]->inputs;
    const oxp_graph *graph = t->model->graph;
    bool has_floats = false, missed = false;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const oxp_tensor *input = frame_own(usual, graph->inputs.items[i]);
        has_floats |= input && dtype_is_float(input->type);
    }
    for (size_t id = 0; id < t->model->node_count; id++)
        missed |= t->nodes[id] && !seen->ran[id];
    variation_list all = {0};
    OXP_TRY(variations_list(&all, &t->memory, t->model, usual));
    for (const input_variation *v = all.items; v && v < all.items + all.count; v++) {
        input_options varied = *how;
        varied.variation = v;
        varied.watcher = NULL;
        if ((v->kind == VARY_ZEROS && has_floats) || (v->kind == VARY_SWITCH && missed))
            OXP_TRY(forgive_refusal(trials_add(t, &varied, 0, v->kind == VARY_ZEROS)));
    }
    return OXP_OK;
}

typedef struct trial_run {
    const trial_set *set;
    trial_sample *sample;
    double error;
} trial_run;

static void judge(trial_run *run, const oxp_tensor *ours, const oxp_tensor *right)
{
    double error = ours ? relative_error(ours, right) : INFINITY;
    if (run->sample->unusual && ours && right->kind == KIND_TENSOR) {
        tensor_stats truth = tensor_statistics(right), found = tensor_statistics(ours);
        error = !truth.nan && !truth.inf && (found.nan || found.inf) ? INFINITY : 0;
    }
    run->error = fmax(run->error, error);
}

static void judge_outputs(trial_run *run, const oxp_model *copy, const frame *outputs)
{
    const value_list *ours = &copy->graph->outputs, *theirs = &run->set->model->graph->outputs;
    for (size_t i = 0; i < theirs->count; i++)
        judge(run, frame_get(outputs, ours->items[i]),
              frame_get(&run->sample->outputs, theirs->items[i]));
}

/* The model's own node, if `node` is it or its copy, and is not to be run again. */
static const oxp_node *carried(const trial_set *t, const oxp_node *node)
{
    const oxp_node *own = node->id < t->model->node_count ? t->nodes[node->id] : NULL;
    bool applies = own && !node->graph->parent && str_equal(own->op_type, node->op_type) &&
                   !node_has_body(own) && (node_chooses(own) || node_is_random(own));
    return applies ? own : NULL;
}

static oxp_status carry_choice(void *context, bool *done, oxp_tensor **outputs,
                               const oxp_node *node, const frame *scope)
{
    trial_run *run = context;
    const oxp_node *own = carried(run->set, node);
    frame *choices = &run->sample->choices;
    dtype type = DT_UNKNOWN;
    for (size_t i = 0; own && i < node->inputs.count; i++) {
        const oxp_tensor *input = frame_get(scope, node->inputs.items[i]);
        if (!input || !dtype_is_float(input->type))
            continue;
        type = type ? type : input->type;
        if (!run->sample->has_truth)
            OXP_TRY(frame_put(choices, own->inputs.items[i], input));
        else if (!value_constant(own->inputs.items[i]))
            judge(run, input, frame_get(choices, own->inputs.items[i]));
    }
    *done = own && run->sample->has_truth;
    for (size_t i = 0; *done && i < own->outputs.count; i++) {
        const oxp_tensor *right =
            own->outputs.items[i] ? frame_own(choices, own->outputs.items[i]) : NULL;
        bool retyped = right && type && right->type == DT_FLOAT32 && node_chooses(own);
        if (retyped)
            OXP_TRY(tensor_convert(&outputs[i], right, type));
        else
            outputs[i] = tensor_ref(right);
    }
    return OXP_OK;
}

static oxp_status note_choice(void *context, const oxp_node *node, node_result *result)
{
    const trial_run *run = context;
    for (size_t i = 0; !run->sample->has_truth && carried(run->set, node) && i < result->count; i++)
        if (node->outputs.items[i])
            OXP_TRY(frame_put(&run->sample->choices, node->outputs.items[i], result->outputs[i]));
    return OXP_OK;
}

static oxp_status list_node(void *context, oxp_node *node)
{
    trial_set *t = context;
    t->nodes[node->id] = node;
    t->chooses |= node_chooses(node) || node_is_random(node);
    return OXP_OK;
}

static oxp_status survey_sample(trial_run *run, survey *s)
{
    trial_sample *sample = run->sample;
    sim_hooks hooks = {.stand_in = carry_choice, .after_node = note_choice, .context = run};
    frame outputs = {0};
    s->unusual = sample->unusual;
    oxp_status status = survey_run(sample->has_truth ? &outputs : &sample->outputs, s,
                                   run->set->sim, &sample->inputs, &hooks);
    if (!status && sample->has_truth)
        judge_outputs(run, s->model, &outputs);
    sample->has_truth |= !status;
    s->unusual = false;
    frame_clear(&outputs);
    return status;
}

oxp_status trials_survey(double *error, trial_set *t, survey *s, size_t first)
{
    if (!t->nodes) {
        OXP_TRY(ARENA_NEW(&t->nodes, &t->memory, t->model->node_count));
        OXP_TRY(graph_walk(t->model->graph, list_node, t));
    }
    trial_run run = {t};
    for (size_t i = first; i < t->samples.count; i++) {
        run.sample = t->samples.items[i];
        if (s->clamps && !run.sample->has_truth)
            continue;
        oxp_status status = survey_sample(&run, s);
        /* The later samples are our own idea, and the model may well refuse them. */
        OXP_TRY(first > 0 ? forgive_refusal(status) : status);
    }
    *error = run.error;
    return OXP_OK;
}

static oxp_status run_copy(double *error, const trial_set *t, const oxp_model *copy,
                           engine *runtime)
{
    trial_run run = {t};
    engine_request request = engine_request_deployed(copy);
    engine_plan *plan = NULL;
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i < t->samples.count; i++) {
        run.sample = t->samples.items[i];
        if (!run.sample->has_truth)
            continue;
        frame inputs = {0}, outputs = {0};
        sim_hooks hooks = {.stand_in = carry_choice, .context = &run};
        status = inputs_copy(&inputs, copy, t->model, &run.sample->inputs);
        if (!status && runtime && !plan)
            status = engine_prepare(&plan, runtime, &request, &inputs);
        if (!status)
            status = runtime ? engine_plan_run(plan, &inputs, frame_sink(&outputs))
                             : sim_run_window(t->sim, &request.window, &inputs, request.wanted,
                                              request.wanted_count, frame_sink(&outputs), &hooks);
        if (!status)
            judge_outputs(&run, copy, &outputs);
        frame_clear(&outputs);
        frame_clear(&inputs);
    }
    if (plan)
        engine_plan_free(plan);
    *error = run.error;
    return status;
}

oxp_status trials_simulate(double *error, const trial_set *t, const oxp_model *copy)
{
    oxp_status status = run_copy(error, t, copy, NULL);
    if (!error_is(status, OXP_E_INVALID))
        return status;
    oxp_error_free(status); /* a rounding has reached a size or an index */
    *error = INFINITY;
    return OXP_OK;
}

oxp_status trials_deploy(double *error, const trial_set *t, const oxp_model *copy, engine *runtime)
{
    return run_copy(error, t, copy, runtime);
}
