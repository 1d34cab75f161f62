#include "api/eval.h"
#include "api/job.h"
#include "check/runtime/footprint.h"
#include "eval/loader.h"
#include "model/save.h"
#include "report/convert_report.h"
#include <math.h>
#include <onnxprobe/fix.h>

#define CONVERT_KEYS \
    ENGINE_KEYS INPUT_KEYS "output external-data to data samples max-error headroom "
#define MOST_SAMPLES 1000
#define DATA_SAMPLES 16
#define LARGEST_MESSAGE ((size_t)INT32_MAX)
/* The runtime rounds at other places than the file says, so its error is another draw. */
#define RUNTIME_ALLOWANCE 2

typedef struct convert_job {
    run_setup setup;
    evaluation data;
    oxp_options data_options;
    VEC(oxp_tensors *) given; /* for each sample of the data */
    VEC(input_options) inputs;
    convert_options options;
    conversion done;
    engine *runtime;
    arena memory;
} convert_job;

/* Spread evenly, as a folder of classes is in the classes' order. */
static oxp_status read_data(convert_job *job, const oxp_model *model, const oxp_options *options,
                            size_t wanted)
{
    oxp_options *picked = &job->data_options;
    OXP_TRY(options_pick(picked, options, IMAGE_KEYS "data input shape dim threads "));
    OXP_TRY(VEC_PUSH(&picked->memory, &picked->entries, (option){"engine", "sim"}));
    OXP_TRY(evaluation_read(&job->data, model, picked, true));
    size_t all = job->data.job.data.samples.count, count = MIN(wanted, all);
    for (size_t i = 0; i < count; i++) {
        OXP_TRY(VEC_PUSH(&job->memory, &job->given, NULL));
        OXP_TRY(tensor_set_new(&job->given.items[i]));
        size_t index = i * all / count;
        const char *name = job->data.job.data.samples.items[index].name;
        oxp_status status = eval_sample_inputs(job->given.items[i], &job->data.job, index);
        OXP_TRY(name ? error_context(status, "%s", name) : status);
        input_options how = {job->given.items[i], .given_only = true,
                             .watcher = i ? NULL : job->options.watcher};
        OXP_TRY(VEC_PUSH(&job->memory, &job->inputs, how));
    }
    return OXP_OK;
}

static oxp_status read_job(convert_job *job, const oxp_model *model, const oxp_options *options)
{
    convert_options *o = &job->options;
    const char *path = option_text(options, "output");
    bool has_data = option_find(options, "data") != NULL;
    int narrow = -1;
    int64_t samples = has_data ? DATA_SAMPLES : 1;
    *o = (convert_options){.headroom = DEFAULT_HEADROOM, .watcher = options_monitor(options)};
    OXP_TRY(options_accept(options, CONVERT_KEYS));
    OXP_TRY(option_choice(&narrow, options, "to", "float16 bfloat16"));
    if (narrow < 0)
        return error_new(OXP_E_ARGUMENT, "--to float16 or --to bfloat16 is needed");
    if (!path || !path[0])
        return error_new(OXP_E_ARGUMENT, "-o OUT is needed: the file to write");
    o->narrow = narrow ? DT_BFLOAT16 : DT_FLOAT16;
    OXP_TRY(option_int(&samples, options, "samples", 1, MOST_SAMPLES));
    OXP_TRY(option_double(&o->headroom, options, "headroom", 1, 1000));
    OXP_TRY(option_percentage(&o->max_error, options, "max-error", o->watcher));
    OXP_TRY(run_setup_read(&job->setup, options, model));
    if (has_data)
        OXP_TRY(read_data(job, model, options, (size_t)samples));
    for (int64_t i = 0; !has_data && i < samples; i++) {
        OXP_TRY(VEC_PUSH(&job->memory, &job->inputs, job->setup.inputs));
        job->inputs.items[i].watcher = i ? NULL : o->watcher;
    }
    o->inputs = job->inputs.items;
    o->samples = job->inputs.count;
    o->vary_sizes = !has_data;
    OXP_TRY(job_files_may_write(path));
    const engine_options *how = &job->setup.engine;
    return sim_new(&o->sim, &(sim_options){how->threads, how->seed, o->watcher, how->device});
}

static oxp_status deploy(convert_summary *s, convert_job *job)
{
    engine_options how = job->setup.engine;
    how.device = NULL;
    OXP_TRY(engine_open(&job->runtime, &how));
    s->engine = engine_name(job->runtime);
    OXP_TRY(monitor_tick(how.watcher, "running the result", 0, 0));
    return trials_deploy(&s->engine_error, &job->done.trials, job->done.result->model,
                         job->runtime);
}

/* The simulator has decided. A runtime can add a refusal, or an error of its own. */
static oxp_status try_on_runtime(convert_summary *s, convert_job *job, const oxp_options *options)
{
    if (job->setup.engine.kind == ENGINE_SIM)
        return OXP_OK;
    if (graph_weight_bytes(job->done.result->model->graph) >= LARGEST_MESSAGE) {
        s->note = "no runtime has run it, as it is over 2 GB; `onnxprobe check` can, now that it "
                  "is written";
        return OXP_OK;
    }
    oxp_status refusal = deploy(s, job);
    bool named = option_find(options, "engine") || option_find(options, "ort-provider");
    bool excused =
        !named && (error_is(refusal, OXP_E_NO_RUNTIME) ||
                   (error_is(refusal, OXP_E_RUNTIME) && job->options.narrow == DT_BFLOAT16));
    if (!refusal) {
        if (!job->done.trials.chooses &&
            !(s->engine_error <= RUNTIME_ALLOWANCE * job->options.max_error))
            s->failure = "the runtime's results are too far off; `onnxprobe check` on the float32 "
                         "model tells whether it is at fault, and --engine sim leaves it out";
        return OXP_OK;
    }
    if (!excused && !error_is(refusal, OXP_E_RUNTIME) && !error_is(refusal, OXP_E_CRASH))
        return refusal;
    const char *text =
        arena_printf(&job->memory, "%s: %s",
                     excused ? "only the simulator has run it" : "the runtime does not run it",
                     oxp_error_message(refusal));
    oxp_error_free(refusal);
    *(excused ? &s->note : &s->failure) = text;
    s->engine_error = NAN;
    return text ? OXP_OK : error_memory();
}

static oxp_status convert(oxp_report **out, convert_job *job, const oxp_model *model,
                          const oxp_options *options)
{
    OXP_TRY(read_job(job, model, options));
    OXP_TRY(convert_narrow(&job->done, model, &job->options));
    convert_summary s = {model, &job->done, option_text(options, "output"), .engine_error = NAN};
    oxp_editor *e = job->done.result;
    OXP_TRY(editor_validate(e, &(edit_policy){true, .watcher = job->options.watcher}));
    s.bytes[0] = graph_weight_bytes(job->done.source->graph);
    s.bytes[1] = graph_weight_bytes(e->model->graph);
    if (!job->done.narrowed || !(job->done.error <= job->options.max_error))
        s.failure = "no node can be converted within the error that is allowed";
    else
        OXP_TRY(try_on_runtime(&s, job, options));
    save_options how = {option_text(options, "external-data"), .watcher = job->options.watcher};
    if (!s.failure)
        OXP_TRY(model_save(e->model, s.path, &how));
    return convert_report(out, &s);
}

oxp_status oxp_convert(oxp_report **out, const oxp_model *model, const oxp_options *options)
{
    *out = NULL;
    convert_job job = {0};
    job_files files;
    oxp_status status = job_begin(&files, model, options);
    job_may_replace_model(model);
    if (!status)
        status = convert(out, &job, model, options);
    engine_close(job.runtime);
    conversion_free(&job.done);
    sim_free(job.options.sim);
    for (size_t i = 0; i < job.given.count; i++)
        tensor_set_free(job.given.items[i]);
    evaluation_free(&job.data);
    run_setup_free(&job.setup);
    arena_free(&job.data_options.memory);
    arena_free(&job.memory);
    return job_end(&files, out, status);
}
