#include "api/job.h"
#include "engine/outputs.h"
#include "io/formats.h"
#include "io/test_data.h"
#include "report/input_origins.h"
#include "report/run_report.h"
#include <onnxprobe/run.h>

#define MOST_REPEATS 100000000

typedef struct run_job {
    run_setup setup;
    engine *engine;
    frame inputs;
    run_result result;
    tensor_writer *output_writer, *input_writer;
} run_job;

/* A folder knows tensors by position, so there one that is listed twice is written twice. */
static oxp_status write_values(tensor_writer *writer, const value_list *values,
                               const frame *tensors, bool by_position)
{
    frame written = {0};
    oxp_status status = OXP_OK;
    for (size_t i = 0; i < values->count && !status; i++) {
        const oxp_value *value = values->items[i];
        const oxp_tensor *tensor = frame_own(tensors, value);
        if (!tensor || (!by_position && frame_own(&written, value)))
            continue;
        status = tensor_writer_add(writer, value->name, tensor, value->type.optional);
        if (!status)
            status = frame_put(&written, value, tensor);
    }
    frame_clear(&written);
    return status;
}

/* The test-data layout holds the inputs too, unless they came from that very folder. */
static oxp_status open_writers(run_job *job, const oxp_options *options, const char *path,
                               bool all_given)
{
    const char *first = test_data_path(&job->setup.memory, path, ROLE_INPUT, 0);
    if (!first)
        return error_memory();
    const option *input = option_next(options, "input", NULL);
    bool completes = all_given && input && !option_next(options, "input", input) &&
                     paths_same_file(input->text, path) && path_exists(first);
    if (completes)
        job_files_allow(os_path_facts(path));
    OXP_TRY(tensor_writer_open(&job->output_writer, path, ROLE_OUTPUT));
    bool with_inputs = job->output_writer->format == &test_data_format && !completes;
    return with_inputs ? tensor_writer_open(&job->input_writer, path, ROLE_INPUT) : OXP_OK;
}

static oxp_status write_results(run_job *job, const oxp_graph *graph)
{
    bool folder = job->output_writer->format == &test_data_format;
    OXP_TRY(write_values(job->output_writer, &graph->outputs, &job->result.outputs, folder));
    if (job->input_writer)
        OXP_TRY(write_values(job->input_writer, &graph->inputs, &job->inputs, true));
    OXP_TRY(tensor_writer_commit_held(&job->input_writer));
    return tensor_writer_commit_held(&job->output_writer);
}

static oxp_status run(oxp_report **out, run_job *job, const oxp_model *model,
                      const oxp_options *options)
{
    const monitor *watcher = options_monitor(options);
    const char *path = option_text(options, "output");
    int64_t repeats = 0;
    size_t generated;
    OXP_TRY(options_accept(options, ENGINE_KEYS INPUT_KEYS "output repeat "));
    OXP_TRY(option_int(&repeats, options, "repeat", 1, MOST_REPEATS));
    OXP_TRY(run_setup_read(&job->setup, options, model));
    OXP_TRY(inputs_make(&job->inputs, &generated, model, &job->setup.inputs, 0));
    if (path)
        OXP_TRY(open_writers(job, options, path, generated == 0));
    OXP_TRY(run_setup_open_engine(&job->engine, &job->setup));
    OXP_TRY(run_model(&job->result, job->engine, model, &job->inputs, (size_t)repeats, watcher));
    outputs_warn_if_degenerate(watcher, model->graph, &job->result.outputs, generated > 0);
    if (path)
        OXP_TRY(write_results(job, model->graph));
    OXP_TRY(run_report(out, model, job->engine, &job->inputs, &job->result, path));
    return report_add_origins(*out, job->setup.inputs.origins);
}

oxp_status oxp_run(oxp_report **out, const oxp_model *model, const oxp_options *options)
{
    *out = NULL;
    run_job job = {0};
    job_files files;
    oxp_status status = job_begin(&files, model, options);
    if (!status)
        status = run(out, &job, model, options);
    tensor_writer_abandon(job.input_writer);
    tensor_writer_abandon(job.output_writer);
    frame_clear(&job.result.outputs);
    frame_clear(&job.inputs);
    engine_close(job.engine);
    run_setup_free(&job.setup);
    return job_end(&files, out, status);
}
