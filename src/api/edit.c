/* Finishing an edit: validate, put the annotations right, verify, write. */
#include "api/edit.h"

#include "api/job.h"
#include "base/words.h"
#include "model/save.h"
#include "model/validate.h"
#include "report/edit_report.h"
#include "sim/sim.h"
#include <onnxprobe/check.h>
#include <string.h>

#define FINISH_KEYS ENGINE_KEYS INPUT_KEYS "allow-unknown-ops "
#define CHECK_KEYS ENGINE_KEYS INPUT_KEYS "samples atol rtol decimal allow-unchecked "
#define SAVE_KEYS CHECK_KEYS "allow-unknown-ops output external-data verify verify-against "

static oxp_status finish(oxp_editor *e, const oxp_options *options)
{
    edit_policy policy = {option_switch(options, "allow-unknown-ops"), sim_supports,
                          options_monitor(options)};
    OXP_TRY(editor_validate(e, &policy));
    value_list doubtful = {0};
    OXP_TRY(editor_doubtful_values(&doubtful, EDITOR_MEMORY(e), e));
    OXP_TRY(edit_try_measure(e, &doubtful, options,
                             "the edited model did not run, so its outputs keep their declared "
                             "shapes"));
    return error_context(editor_annotate(e, policy.watcher), "%s", e->model->path);
}

static oxp_status check_options(oxp_options *out, const oxp_options *options,
                                const oxp_model *original)
{
    OXP_TRY(options_pick(out, options, CHECK_KEYS));
    option against =
        original ? (option){.model = original} : *option_find(options, "verify-against");
    against.key = "against";
    return VEC_PUSH(&out->memory, &out->entries, against);
}

/* A runtime that the user named and that is missing is the user's to know of. */
static bool simulator_may_decide(const oxp_error *error, const oxp_options *options)
{
    bool named = option_find(options, "ort-library") || option_find(options, "ort-provider") ||
                 option_find(options, "device");
    return error_is(error, OXP_E_RUNTIME) || (error_is(error, OXP_E_NO_RUNTIME) && !named);
}

static oxp_status run_check(edit_summary *summary, oxp_editor *e, const oxp_model *result,
                            oxp_options *settings)
{
    oxp_status refusal = oxp_check(&summary->verification, result, settings);
    if (!simulator_may_decide(refusal, settings))
        return refusal;
    summary->note = arena_printf(EDITOR_MEMORY(e),
                                 "ONNX Runtime did not run the result, so the simulator alone "
                                 "decides (%s)",
                                 oxp_error_message(refusal));
    oxp_error_free(refusal);
    if (!summary->note)
        return error_memory();
    OXP_TRY(VEC_PUSH(&settings->memory, &settings->entries, (option){"engine", "sim"}));
    return oxp_check(&summary->verification, result, settings);
}

/* What is checked is the result as a reader of the file will find it. */
static oxp_status verify(edit_summary *summary, oxp_editor *e, const oxp_options *options)
{
    oxp_model *result = NULL, *original = NULL;
    oxp_options settings = {0};
    oxp_status status = model_copy(&result, e->model, summary->path);
    if (!status && !option_find(options, "verify-against"))
        status = edit_reference(&original, e);
    if (!status)
        status = check_options(&settings, options, original);
    if (!status && e->specialised)
        status = VEC_PUSH(&settings.memory, &settings.entries, (option){"specialised"});
    if (!status)
        status = run_check(summary, e, result, &settings);
    arena_free(&settings.memory);
    model_free(original);
    model_free(result);
    return status;
}

static oxp_status need_output(const oxp_options *options)
{
    const char *path = option_text(options, "output");
    return path && path[0] ? OXP_OK : edit_refused("-o OUT is needed: the file to write");
}

/* A broken model may be mended in several edits, so this is no error. */
static oxp_status warn_if_still_broken(const oxp_model *edited, const char *path,
                                       const monitor *watcher)
{
    oxp_status problem = model_require_runnable(edited);
    if (problem) {
        oxp_model *result;
        oxp_error_free(problem);
        OXP_TRY(model_copy(&result, edited, path));
        problem = model_require_runnable(result);
        model_free(result);
    }
    if (!error_is(problem, OXP_E_INVALID))
        return problem;
    monitor_warn(watcher, "the result cannot run: %s", oxp_error_message(problem));
    oxp_error_free(problem);
    return OXP_OK;
}

static oxp_status save(oxp_report **out, const char *command, oxp_editor *e,
                       const oxp_options *options)
{
    edit_summary summary = {.model = e->model, .path = option_text(options, "output")};
    OXP_TRY(finish(e, options));
    editor_count_changes(&summary.changes, e);
    if (option_switch(options, "verify") || option_find(options, "verify-against"))
        OXP_TRY(verify(&summary, e, options));
    save_options how = {.external_data = option_text(options, "external-data"),
                        .watcher = options_monitor(options)};
    summary.written = !summary.verification || summary.verification->outcome == OXP_OUTCOME_OK;
    oxp_status status = summary.written ? model_save(e->model, summary.path, &how) : OXP_OK;
    if (!status && summary.written)
        status = warn_if_still_broken(e->model, summary.path, how.watcher);
    if (!status)
        status = edit_report(out, command, &summary);
    oxp_report_free(summary.verification);
    return status;
}

static oxp_status edit_and_save(oxp_report **out, const char *command, const oxp_model *model,
                                const oxp_options *options)
{
    oxp_editor *e;
    OXP_TRY(need_output(options));
    OXP_TRY(editor_new(&e, model));
    oxp_status status = edit_apply_steps(e, options);
    if (!status)
        status = save(out, command, e, options);
    editor_free(e);
    return status;
}

/* Elsewhere selectors add up, but here each replaces the one before. */
static void warn_of_idle_selectors(const oxp_options *options)
{
    for (const option *select = NULL;
         options && (select = option_next(options, "select", select));) {
        bool used = false;
        for (size_t i = (size_t)(select - options->entries.items) + 1;
             i < options->entries.count && strcmp(options->entries.items[i].key, "select") != 0;
             i++)
            used |= words_have(NODE_STEP_KEYS, str_of(options->entries.items[i].key));
        if (!used && select->text)
            monitor_warn(options_monitor(options),
                         "--select %s changes nothing: no step on nodes follows it", select->text);
    }
}

oxp_status oxp_edit(oxp_report **out, const oxp_model *model, const oxp_options *options)
{
    *out = NULL;
    OXP_TRY(options_accept(options, STEP_KEYS SAVE_KEYS));
    job_files files;
    oxp_status status = job_begin(&files, model, options);
    job_may_replace_model(model);
    if (!status)
        status = edit_and_save(out, "edit", model, options);
    if (!status)
        warn_of_idle_selectors(options);
    return job_end(&files, out, status);
}

oxp_status oxp_extract(oxp_report **out, const oxp_model *model, const oxp_options *options)
{
    *out = NULL;
    OXP_TRY(options_accept(options, CUT_KEYS ENGINE_KEYS INPUT_KEYS "output external-data "));
    if (!option_find(options, "from") && !option_find(options, "to"))
        return edit_refused("say where to cut, with --from TENSOR, --to TENSOR or both");
    job_files files;
    oxp_status status = job_begin(&files, model, options);
    if (!status)
        status = edit_and_save(out, "extract", model, options);
    return job_end(&files, out, status);
}

oxp_status oxp_editor_new(oxp_editor **out, const oxp_model *model)
{
    *out = NULL;
    OXP_TRY(model_require_unchanged(model));
    return editor_new(out, model);
}

void oxp_editor_free(oxp_editor *editor)
{
    editor_free(editor);
}

oxp_status oxp_editor_apply(oxp_editor *editor, oxp_node *node, const oxp_options *steps)
{
    OXP_TRY(options_accept(steps, STEP_KEYS CUT_KEYS ENGINE_KEYS INPUT_KEYS));
    if (node && node->graph->model != editor->model)
        return edit_refused("the node belongs to another model");
    if (node && node->removed)
        return edit_refused("%.*s \"%.*s\" was removed from the model", STR_ARG(node->op_type),
                            STR_ARG(node->label));
    editor->selection.count = 0;
    if (node)
        OXP_TRY(VEC_PUSH(EDITOR_MEMORY(editor), &editor->selection, node));
    job_files files;
    oxp_status status = job_begin(&files, editor->model, steps);
    if (!status)
        status = edit_apply_steps(editor, steps);
    editor->spoiled |= error_is(status, OXP_E_MEMORY);
    return job_end(&files, NULL, status);
}

/* Earlier calls may have brought in parts and weights that still lie in their files. */
static oxp_status begin_with_additions(job_files *files, const oxp_editor *e,
                                       const oxp_options *options)
{
    OXP_TRY(job_begin(files, e->model, options));
    for (size_t i = 0; i < e->parts.count; i++)
        OXP_TRY(job_reads_model(e->parts.items[i]));
    for (size_t i = 0; i < e->model->tensors.count; i++)
        OXP_TRY(job_files_note_block(e->model->tensors.items[i]->owner));
    return OXP_OK;
}

oxp_status oxp_editor_finish(oxp_model **out, oxp_editor *editor, const oxp_options *options)
{
    *out = NULL;
    OXP_TRY(options_accept(options, FINISH_KEYS));
    job_files files;
    oxp_status status = begin_with_additions(&files, editor, options);
    if (!status)
        status = finish(editor, options);
    OXP_TRY(job_end(&files, NULL, status));
    return model_copy(out, editor->model, editor->model->path);
}

oxp_status oxp_editor_save(oxp_report **out, oxp_editor *editor, const oxp_options *options)
{
    *out = NULL;
    OXP_TRY(options_accept(options, SAVE_KEYS));
    OXP_TRY(need_output(options));
    job_files files;
    oxp_status status = begin_with_additions(&files, editor, options);
    job_may_replace_model(editor->model);
    if (!status)
        status = save(out, "edit", editor, options);
    return job_end(&files, out, status);
}
