#include "api/check_job.h"
#include "api/edit.h"
#include "api/eval.h"
#include "api/job.h"
#include "eval/loader.h"
#include "model/save.h"
#include "report/fix_report.h"
#include <onnxprobe/fix.h>

#define CHECK_KEYS \
    ENGINE_KEYS PORT_KEYS "shape dim range seed samples against arithmetic search-time interface "
#define FIX_KEYS CHECK_KEYS IMAGE_KEYS DATA_KEYS "input text tokens output external-data "

typedef struct fix_job {
    oxp_options check_options, data_options;
    check_job check;
    evaluation data;
    oxp_tensors *first_sample;
    mending mending;
    accuracy_search search;
} fix_job;

/* The words are flags, each with its value. */
static oxp_status apply_words(oxp_editor *e, const remedy *cure)
{
    oxp_options steps = {0};
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i + 1 < cure->edit.count; i += 2)
        status = VEC_PUSH(&steps.memory, &steps.entries,
                          (option){cure->edit.items[i] + 2, cure->edit.items[i + 1]});
    if (!status)
        status = edit_apply_steps(e, &steps);
    arena_free(&steps.memory);
    return status;
}

/* The check then takes the first sample for its input. */
static oxp_status read_data(fix_job *job, const oxp_model *model, const oxp_options *options)
{
    if (!option_find(options, "against"))
        return error_new(OXP_E_ARGUMENT, "--data needs the float model, as --against");
    OXP_TRY(options_pick(&job->data_options, options, REPEATED_KEYS DATA_KEYS "against "));
    OXP_TRY(evaluation_read(&job->data, model, &job->data_options, true));
    OXP_TRY(tensor_set_new(&job->first_sample));
    OXP_TRY(eval_sample_inputs(job->first_sample, &job->data.job, 0));
    oxp_options *to = &job->check_options;
    OXP_TRY(options_pick(to, options, CHECK_KEYS));
    return VEC_PUSH(&to->memory, &to->entries, (option){"input", .tensors = job->first_sample});
}

static oxp_status read_job(fix_job *job, const oxp_model *model, const oxp_options *options)
{
    const char *path = option_text(options, "output");
    bool has_data = option_find(options, "data") != NULL;
    OXP_TRY(options_accept(options, FIX_KEYS));
    if (!path || !path[0])
        return error_new(OXP_E_ARGUMENT, "-o OUT is needed: the file to write");
    if (!has_data && (option_find(options, "max-drop") || option_find(options, "max-kl") ||
                      option_find(options, "labels")))
        return error_new(OXP_E_ARGUMENT, "--max-drop, --max-kl and --labels need --data");
    OXP_TRY(has_data ? read_data(job, model, options)
                     : options_pick(&job->check_options, options,
                                    CHECK_KEYS IMAGE_KEYS "input text tokens "));
    OXP_TRY(check_job_read(&job->check, &job->check_options, model));
    OXP_TRY(engine_await(job->check.options.runtime));
    OXP_TRY(job_files_may_write(path));
    mending *m = &job->mending;
    *m = (mending){model, &job->check.options, .edit = apply_words,
                   .leaves_precision = has_data && model_is_quantised(model)};
    OXP_TRY(option_percentage(&m->max_error, options, "max-error",
                              has_data ? NULL : options_monitor(options)));
    return sim_new(&m->sim, &job->check.options.simulator);
}

static oxp_status search(bool *holds, fix_job *job, const oxp_options *options)
{
    mending *m = &job->mending;
    accuracy_search *s = &job->search;
    *s = (accuracy_search){&job->data.job,      m->model,        m->options->runtime,    m->sim,
                           m->options->watcher, options->spread, options->spread_context};
    OXP_TRY(search_accuracy(s));
    *holds = s->result != NULL;
    if (!s->result || s->result == m->model)
        return OXP_OK;
    OXP_TRY(changes_append(&m->changes, &s->changes));
    OXP_TRY(mending_move_to(m, s->result));
    *holds = mending_is_done(m);
    return OXP_OK;
}

static oxp_status fix(oxp_report **out, fix_job *job, const oxp_model *model,
                      const oxp_options *options)
{
    mending *m = &job->mending;
    OXP_TRY(read_job(job, model, options));
    OXP_TRY(mend(m));
    fix_summary s = {model->path, option_text(options, "output"), m,
                     .is_right = mending_is_done(m)};
    if (s.is_right && job->first_sample) {
        s.search = &job->search;
        OXP_TRY(search(&s.is_right, job, options));
    }
    save_options how = {option_text(options, "external-data"), .watcher = m->options->watcher};
    OXP_TRY(s.is_right ? model_save(m->model, s.path, &how) : OXP_OK);
    return fix_report(out, &s);
}

void oxp_options_on_parts(oxp_options *options, oxp_parts_fn callback, void *context)
{
    options->spread = callback;
    options->spread_context = context;
}

oxp_status oxp_fix(oxp_report **out, const oxp_model *model, const oxp_options *options)
{
    *out = NULL;
    fix_job job = {0};
    job_files files;
    oxp_status status = job_begin(&files, model, options);
    job_may_replace_model(model);
    if (!status)
        status = fix(out, &job, model, options);
    mending_drop(job.mending.found);
    job.mending.found = NULL;
    search_free(&job.search);
    mending_free(&job.mending);
    sim_free(job.mending.sim);
    check_job_free(&job.check);
    tensor_set_free(job.first_sample);
    evaluation_free(&job.data);
    arena_free(&job.check_options.memory);
    arena_free(&job.data_options.memory);
    return job_end(&files, out, status);
}
