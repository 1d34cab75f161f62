#include "conform/trial.h"

#include "check/explain/reproducer.h"
#include "check/limits/envelope.h"
#include "tensor/set.h"
#include "tensor/stats.h"
#include <string.h>

/* An approximate exp or a float16 kernel errs by up to 1e-3 of the largest value; on inputs near 1,
 * a misread attribute errs by 1e-1 and more. */
#define INEXACT_SHARE 1e-2

/* A draft as a model that declares its outputs. */
typedef struct made_case {
    oxp_model *model;
    frame inputs, right, got;
    bool is_sound; /* the simulator runs it, and no result overflows */
} made_case;

static void case_free(made_case *c)
{
    frame_clear(&c->inputs);
    frame_clear(&c->right);
    frame_clear(&c->got);
    model_free(c->model);
    *c = (made_case){0};
}

static const oxp_node *node_of(const made_case *c)
{
    return c->model->graph->nodes.items[0];
}

static oxp_status load(made_case *c, const draft *d, oxp_tensor *const *outputs)
{
    buffer bytes = {0};
    block *file = NULL;
    oxp_status status = draft_encode(&bytes, d, outputs);
    if (!status)
        status = block_new(&file, NULL, bytes.size);
    if (!status) {
        memcpy(file->data, bytes.data, bytes.size);
        status = model_parse(&c->model, file, d->source->op_type, NULL, NULL);
    }
    block_unref(file);
    buffer_free(&bytes);
    OXP_TRY(status);
    for (size_t i = 0; i < d->input_count; i++)
        if (d->inputs[i].tensor && !d->inputs[i].is_constant)
            OXP_TRY(frame_put_stored(&c->inputs, node_input(node_of(c), i), d->inputs[i].tensor));
    for (size_t i = 0; outputs && i < d->output_count; i++)
        OXP_TRY(frame_put(&c->right, node_output(node_of(c), i), outputs[i]));
    return OXP_OK;
}

static bool overflows(const draft *d, const node_result *right)
{
    bool found = false;
    for (size_t i = 0; i < right->count; i++) {
        tensor_stats stats = tensor_statistics(right->outputs[i]);
        found |= stats.nan || (stats.inf && strcmp(d->spread, "infinite") != 0);
    }
    return found;
}

static oxp_status case_make(made_case *out, const trial_bench *bench, const draft *d)
{
    made_case untyped = {0};
    node_result right = {0};
    oxp_status status = load(&untyped, d, NULL);
    if (!status)
        status = sim_run_node(&right, bench->sim, node_of(&untyped), &untyped.inputs, NULL);
    if (!status)
        status = load(out, d, right.outputs);
    out->is_sound = !status && !overflows(d, &right);
    node_result_free(&right);
    case_free(&untyped);
    return status;
}

arithmetic bench_arithmetic(const trial_bench *bench)
{
    arithmetic model = bench->declared ? *bench->declared : engine_arithmetic(bench->runtime);
    model.weights = model.int8 ? DT_INT8 : model.weights;
    return model;
}

static uint64_t digest_of(uint64_t digest, const oxp_tensor *t)
{
    digest = rng_mix(digest + str_hash((str){(const char *)t->dims, t->rank * sizeof *t->dims}));
    return t->kind == KIND_TENSOR ? rng_mix(digest + str_hash((str){t->data, tensor_bytes(t)}))
                                  : digest;
}

/* Infinite where the shapes, an integer or a value that is not finite differ. */
static double share_wrong(const oxp_tensor *got, const oxp_tensor *right, const judgement *j)
{
    if (j->misshapen || !j->marks || !dtype_is_float(right->type))
        return INFINITY;
    double error = 0, largest = 0;
    for (size_t i = 0; i < right->count; i++) {
        double wanted = tensor_double_at(right, i), off = fabs(tensor_double_at(got, i) - wanted);
        largest = isfinite(wanted) ? fmax(largest, fabs(wanted)) : largest;
        error = j->marks[i] != MARK_WRONG ? error : isnan(off) ? INFINITY : fmax(error, off);
    }
    return largest > 0 ? error / largest : INFINITY;
}

static oxp_status judge_outputs(trial_result *out, envelope *e, const made_case *c)
{
    const value_list *outputs = &c->model->graph->outputs;
    bool passes = true, is_void = false;
    OXP_TRY(envelope_add_targets(e, outputs->items, outputs->count));
    OXP_TRY(envelope_simulate(e));
    for (size_t i = 0; i < outputs->count; i++) {
        const oxp_value *value = outputs->items[i];
        const oxp_tensor *got = frame_own(&c->got, value);
        judgement j = {0};
        oxp_status status = envelope_judge(&j, e, value, got, NULL);
        if (!status && !judgement_passes(&j)) {
            passes = false;
            out->error = fmax(out->error, share_wrong(got, frame_own(&c->right, value), &j));
        }
        judgement_free(&j);
        OXP_TRY(status);
        is_void |= envelope_is_void(e, value);
        out->digest = digest_of(out->digest, got);
    }
    out->outcome = passes                       ? (is_void ? CASE_VOID : CASE_RIGHT)
                   : out->error < INEXACT_SHARE ? CASE_INEXACT
                                                : CASE_WRONG;
    return OXP_OK;
}

static oxp_status judge_case(trial_result *out, const trial_bench *bench, const made_case *c)
{
    referee by;
    oxp_status status = referee_init(&by, c->model, bench->sim, NULL);
    envelope e = {&by, bench_arithmetic(bench), window_of_graph(c->model->graph), &c->inputs};
    if (!status)
        status = judge_outputs(out, &e, c);
    envelope_free(&e);
    referee_free(&by);
    return status;
}

static oxp_status run_case(trial_result *out, const trial_bench *bench, made_case *c)
{
    engine_request request = engine_request_deployed(c->model);
    oxp_status failure = engine_run(bench->runtime, &request, &c->inputs, frame_sink(&c->got));
    if (!failure)
        return judge_case(out, bench, c);
    if (!runtime_failed(failure))
        return failure;
    out->outcome = error_is(failure, OXP_E_RUNTIME) ? CASE_REFUSED : CASE_CRASHED;
    out->detail = arena_printf(bench->memory, "%s", bare_message(failure, node_of(c)));
    oxp_error_free(failure);
    return out->detail ? OXP_OK : error_memory();
}

oxp_status trial_run(trial_result *out, const trial_bench *bench, const draft *d)
{
    *out = (trial_result){CASE_VOID};
    made_case c = {0};
    oxp_status status = d->ruled_out ? OXP_OK : case_make(&c, bench, d);
    if (!status && c.is_sound)
        status = run_case(out, bench, &c);
    case_free(&c);
    return status;
}

static oxp_status check_case(check_findings *found, oxp_tensors *given, const trial_bench *bench,
                             const made_case *c)
{
    const value_list *inputs = &c->model->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++)
        OXP_TRY(
            tensor_set_add(given, inputs->items[i]->name, frame_own(&c->inputs, inputs->items[i])));
    /* The search for the attribute that would explain the result is bounded by its work. */
    check_options options = {
        .runtime = bench->runtime,
        .simulator = {.threads = 1},
        .inputs = &(input_options){.given = given},
        .engine_arithmetic = bench->declared,
        .search_seconds = 10,
    };
    return check_model(found, c->model, &options);
}

oxp_status trial_confirm(trial_result *result, const trial_bench *bench, const draft *d)
{
    made_case c = {0};
    check_findings found = {0};
    oxp_tensors *given;
    OXP_TRY(tensor_set_new(&given));
    oxp_status status = case_make(&c, bench, d);
    if (!status)
        status = check_case(&found, given, bench, &c);
    if (runtime_failed(status) || (!status && found.verdict != VERDICT_MISMATCH)) {
        oxp_error_free(status);
        status = OXP_OK;
        result->outcome = CASE_VOID;
    } else if (!status && found.culprits.count) {
        result->detail = arena_printf(bench->memory, "%s", found.culprits.items[0]->detail);
        status = result->detail ? OXP_OK : error_memory();
    }
    findings_free(&found);
    tensor_set_free(given);
    case_free(&c);
    return status;
}

oxp_status trial_write(const char *folder, const trial_bench *bench, const draft *d)
{
    made_case c = {0};
    oxp_status status = case_make(&c, bench, d);
    if (!status)
        status = reproducer_may_write(folder);
    if (!status) {
        const oxp_graph *graph = c.model->graph;
        status =
            reproducer_write(folder, &(evidence){window_of_graph(graph), c.inputs, graph->outputs,
                                                 c.right, .annotations = true});
    }
    case_free(&c);
    return status;
}
