#include "api/check_job.h"
#include "api/input_forms.h"
#include "api/job.h"
#include "api/preprocess_suspect.h"
#include "base/file.h"
#include "base/spill.h"
#include "check/explain/reproducer.h"
#include "io/tensor_file.h"
#include "report/check_report.h"
#include "report/input_origins.h"
#include <onnxprobe/check.h>

/* Checks the written files as a user would. A chip is not at hand, so its recorded result stands
 * in. */
static oxp_status confirm_reproducer(finding *f, check_job *again, const check_options *original)
{
    const evidence *shown = f->shown;
    const char *path = arena_printf(&again->memory, "%s/model.onnx", f->reproducer);
    if (!path)
        return error_memory();
    OXP_TRY(model_load(&again->reference, path, NULL));
    OXP_TRY(tensor_set_new(&again->setup.given));
    OXP_TRY(tensors_read(again->setup.given, f->reproducer, &(read_options){ROLE_INPUT}));
    again->setup.inputs.given = again->setup.given;
    check_options options = {original->runtime,

                             original->simulator, &again->setup.inputs,
                             .against_name = f->reproducer, .recording_name = f->reproducer};
    options.arithmetic = original->arithmetic;
    options.engine_arithmetic = original->engine_arithmetic;
    if (shown->file_is_wrong) {
        OXP_TRY(
            check_job_read_tensors(&again->saved, f->reproducer, again->reference, again, false));
        options.saved = again->saved;
        /* What was lost is honest rounding, so the tolerance of ONNX's own test runner judges it.
         */
        options.tolerance =
            (fixed_tolerance){.close = f->blame == BLAME_PRECISION, .atol = 1e-7, .rtol = 1e-3};
    } else if (original->recording && f->blame == BLAME_RUNTIME && shown->outputs.count) {
        const oxp_value *output = shown->outputs.items[0];
        OXP_TRY(tensor_set_new(&again->recording));
        OXP_TRY(tensor_set_add(again->recording, output->name, frame_own(&shown->wrong, output)));
        options.recording = again->recording;
    }
    OXP_TRY(check_model(&again->found, again->reference, &options));
    f->reproduces = again->found.verdict == VERDICT_MISMATCH;
    return OXP_OK;
}

/* The first culprit's goes into the folder itself, and the others' into folders inside it. */
static oxp_status write_reproducers(check_job *job, const char *folder)
{
    check_findings *found = &job->found;
    for (size_t i = 0, written = 0; i < found->culprits.count; i++) {
        finding *f = found->culprits.items[i];
        if (!f->shown)
            continue;
        const char *place =
            written++ ? arena_printf(&found->memory, "%s/culprit_%zu", folder, i + 1) : folder;
        if (!place)
            return error_memory();
        OXP_TRY(reproducer_may_write(place));
        OXP_TRY(reproducer_write(place, f->shown));
        if (f->witness)
            OXP_TRY(reproducer_write_witness(place, found->model->graph, &f->witness->inputs));
        f->reproducer = place;
        check_job again = {0};
        oxp_status status = confirm_reproducer(f, &again, &job->options);
        check_job_free(&again);
        if (error_is(status, OXP_E_MEMORY) || error_is(status, OXP_E_CANCELLED))
            return status;
        oxp_error_free(status);
    }
    return OXP_OK;
}

/* No verdict: a later step might have pardoned a culprit, or found one among the checked nodes. */
static oxp_status report_so_far(oxp_report **out, check_job *job)
{
    check_findings *found = &job->found;
    const node_list *nodes = &found->model->graph->nodes;
    for (size_t i = 0; i < nodes->count; i++)
        if (found->coverage[nodes->items[i]->id].state < NODE_CHECKED)
            OXP_TRY(coverage_unchecked(found, nodes->items[i], "the check was interrupted"));
    OXP_TRY(
        findings_note(found, NULL, "the check was interrupted; this is what it had found by then"));
    found->verdict = VERDICT_INCOMPLETE;
    OXP_TRY(check_report(out, found, job->options.runtime, false));
    return json_object_set_new((*out)->root, "error", json_string("interrupted")) ? error_memory()
                                                                                  : OXP_OK;
}

static oxp_status check(oxp_report **out, check_job *job, const oxp_model *model,
                        const oxp_options *options)
{
    OXP_TRY(check_job_read(job, options, model));
    if (!model->graph->outputs.count)
        return error_new(OXP_E_INVALID, "%s: the graph has no output, so there is nothing to check",
                         model->path);
    oxp_status stopped = check_model(&job->found, model, &job->options);
    if (error_is(stopped, OXP_E_CANCELLED) && option_switch(options, "partial-report")) {
        oxp_error_free(stopped);
        OXP_TRY(engine_await(job->options.runtime));
        return report_so_far(out, job);
    }
    OXP_TRY(stopped);
    if (spill_obstacle())
        OXP_TRY(findings_note(&job->found, NULL,
                              "--max-memory could not move tensors out of memory, since %s; set "
                              "TMPDIR to a folder on a disk",
                              spill_obstacle()));
    preprocess_finding other_input;
    OXP_TRY(preprocess_suspect(&other_input, &job->found, &job->options, &job->setup, options));
    const char *folder = option_text(options, "reproducer");
    oxp_status unwritten = folder ? write_reproducers(job, folder) : OXP_OK;
    if (error_is(unwritten, OXP_E_CANCELLED) || error_is(unwritten, OXP_E_MEMORY))
        return unwritten;
    oxp_status status = check_report(out, &job->found, job->options.runtime,
                                     option_switch(options, "allow-unchecked"));
    if (!status)
        status = preprocess_report(*out, &other_input);
    if (!status)
        status = report_add_origins(*out, job->setup.inputs.origins);
    if (!status && unwritten) {
        const char *why = oxp_error_message(unwritten);
        monitor_warn(options_monitor(options), "a reproducer was not written: %s", why);
        if (json_object_set_new((*out)->root, "reproducer_error", json_string(why)) != 0)
            status = error_memory();
    }
    oxp_error_free(unwritten);
    return status;
}

oxp_status oxp_check(oxp_report **out, const oxp_model *model, const oxp_options *options)
{
    *out = NULL;
    check_job job = {0};
    job_files files;
    oxp_status status = job_begin(&files, model, options);
    if (!status && !files.spill)
        status = spill_begin(&files.spill, 0);
    if (!status)
        status = check(out, &job, model, options);
    check_job_free(&job);
    return job_end(&files, out, status);
}
