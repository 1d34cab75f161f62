#include "api/job.h"

#include "inputs/variations.h"
#include "report/json.h"
#include "report/report.h"
#include <onnxprobe/check.h>

typedef struct witness_job {
    run_setup setup;
    frame usual, varied;
    variation_list variations;
} witness_job;

static const char *const kind_names[] = {
    [VARY_SWITCH] = "switch",       [VARY_SIZES] = "sizes",   [VARY_MASK] = "mask",
    [VARY_ZEROS] = "zeros",         [VARY_LENGTH] = "length", [VARY_VALUES] = "values",
    [VARY_AMPLITUDE] = "amplitude",
};

static void print_why(buffer *out, const json_t *root, bool colour)
{
    (void)colour;
    buffer_printf(out, "%s\n", get_text(root, "why"));
}

static oxp_status describe(oxp_report **out, const input_variation *v, bool too_long)
{
    json_doc doc;
    json_at root = doc_start(&doc);
    put_text(root, "why", v->why);
    put_text(root, "kind", kind_names[v->kind]);
    put_bool(root, "too_long", too_long);
    return report_new(out, "witness", doc_finish(&doc), print_why, OXP_OUTCOME_OK);
}

/* Leaves *out NULL if the variation finds nothing of its kind to change. */
static oxp_status make_inputs(oxp_tensors **out, witness_job *job, const oxp_model *model,
                              const input_variation *v)
{
    input_options how = job->setup.inputs;
    how.variation = v;
    OXP_TRY(ARENA_NEW(&how.domains, &job->setup.memory, model->value_count));
    oxp_status status = inputs_make(&job->varied, NULL, model, &how, 0);
    if (error_is(status, OXP_E_ARGUMENT) || error_is(status, OXP_E_LIMIT)) {
        oxp_error_free(status);
        return OXP_OK;
    }
    OXP_TRY(status);
    const value_list *inputs = &model->graph->inputs;
    bool changed = false;
    for (size_t i = 0; i < inputs->count; i++) {
        const oxp_value *input = inputs->items[i];
        const oxp_tensor *t = frame_own(&job->varied, input);
        changed |= t && (v->kind != VARY_MASK || how.domains[input->id].kind == DOMAIN_MASK) &&
                   !tensor_equal(t, frame_own(&job->usual, input));
    }
    if (changed)
        OXP_TRY(tensor_set_new(out));
    for (size_t i = 0; changed && i < inputs->count; i++)
        if (frame_own(&job->varied, inputs->items[i]))
            OXP_TRY(tensor_set_add(*out, inputs->items[i]->name,
                                   frame_own(&job->varied, inputs->items[i])));
    return OXP_OK;
}

static oxp_status find_witness(oxp_report **about, oxp_tensors **inputs, witness_job *job,
                               const oxp_model *model, const oxp_options *options, size_t index)
{
    int64_t longest = INT64_MAX;
    OXP_TRY(options_accept(options, INPUT_KEYS "longest "));
    OXP_TRY(option_int(&longest, options, "longest", 0, INT64_MAX));
    OXP_TRY(run_setup_read(&job->setup, options, model));
    OXP_TRY(inputs_make(&job->usual, NULL, model, &job->setup.inputs, 0));
    OXP_TRY(variations_list(&job->variations, &job->setup.memory, model, &job->usual));
    OXP_TRY(variations_of_lengths(&job->variations, &job->setup.memory, model));
    if (index >= job->variations.count)
        return OXP_OK;
    const input_variation *v = &job->variations.items[index];
    OXP_TRY(describe(about, v, v->length > longest));
    return v->length > longest ? OXP_OK : make_inputs(inputs, job, model, v);
}

oxp_status oxp_check_witness(oxp_report **about, oxp_tensors **inputs, const oxp_model *model,
                             const oxp_options *options, size_t index)
{
    *about = NULL;
    *inputs = NULL;
    witness_job job = {0};
    job_files files;
    oxp_status status = job_begin(&files, model, options);
    if (!status)
        status = find_witness(about, inputs, &job, model, options, index);
    frame_clear(&job.usual);
    frame_clear(&job.varied);
    run_setup_free(&job.setup);
    status = job_end(&files, about, status);
    if (status && *inputs) {
        tensor_set_free(*inputs);
        *inputs = NULL;
    }
    return status;
}
