#include "api/check_job.h"

#include "api/input_forms.h"
#include "base/file.h"
#include "base/signature.h"
#include "io/tensor_file.h"

#define MOST_SAMPLES 1000000
#define SEARCH_SECONDS 10.0
#define LARGEST_TOLERANCE 1e300

static oxp_status read_tolerance(fixed_tolerance *out, const oxp_options *options)
{
    int64_t decimals = 0;
    *out = (fixed_tolerance){.atol = 1e-8, .rtol = 1e-5};
    out->close = option_find(options, "atol") || option_find(options, "rtol");
    out->decimal = option_find(options, "decimal") != NULL;
    OXP_TRY(option_double(&out->atol, options, "atol", 0, LARGEST_TOLERANCE));
    OXP_TRY(option_double(&out->rtol, options, "rtol", 0, LARGEST_TOLERANCE));
    OXP_TRY(option_int(&decimals, options, "decimal", -300, 300));
    out->decimals = (int)decimals;
    return OXP_OK;
}

static tensor_kind output_kind(void *context, size_t position, bool *optional)
{
    const value_list *outputs = &((const oxp_model *)context)->graph->outputs;
    *optional = position < outputs->count && outputs->items[position]->type.optional;
    return position < outputs->count ? outputs->items[position]->type.kind : KIND_TENSOR;
}

static bool declared_output(declared_tensor *out, void *context, str name, size_t position)
{
    const oxp_graph *graph = ((const oxp_model *)context)->graph;
    const oxp_value *output = name.size ? graph_find_value(graph, name) : NULL;
    if (!output && position < graph->outputs.count)
        output = graph->outputs.items[position];
    return declare_value(out, output && output->is_output ? output : NULL, &(input_options){0});
}

oxp_status check_job_read_tensors(oxp_tensors **out, const char *path, const oxp_model *model,
                                  check_job *job, bool is_dump)
{
    read_options how = {ROLE_OUTPUT,
                        output_kind,
                        (void *)model,
                        job->options.watcher,
                        is_dump ? NULL : declared_output,
                        &job->texts[is_dump]};
    OXP_TRY(tensor_set_new(out));
    OXP_TRY(tensors_read(*out, path, &how));
    return (*out)->entries.count ? OXP_OK : error_new(OXP_E_ARGUMENT, "%s holds no tensor", path);
}

/* Protobuf has no signature, so a file without one is a model unless its name says otherwise. */
static oxp_status holds_model(bool *out, const char *path)
{
    str name = str_of(path);
    *out = str_has_suffix(name, ".onnx");
    if (*out || path_is_folder(path) || str_has_suffix(name, ".pb") ||
        str_has_suffix(name, ".bin") || str_has_suffix(name, ".raw") || has_text_ending(path))
        return OXP_OK;
    block *file;
    OXP_TRY(block_map_file(&file, path));
    *out = signature_of((str){file->data, file->size}) == SIGNATURE_NONE;
    block_unref(file);
    return OXP_OK;
}

static oxp_status read_against(check_job *job, const oxp_options *options, const oxp_model *model)
{
    const option *against = option_find(options, "against"), *steps = option_find(options, "steps");
    check_options *to = &job->options;
    if (steps && (!steps->tensors || !against || against->model))
        return error_new(OXP_E_ARGUMENT,
                         "\"steps\" takes tensors, beside a framework's outputs as \"against\"");
    if (!against)
        return OXP_OK;
    const option *example = option_find(options, "varied-from");
    to->varied_from = example ? example->tensors : NULL;
    to->steps = steps ? steps->tensors : NULL;
    to->saved = against->tensors;
    to->reference = against->model;
    to->against_name = against->text ? against->text : "the framework";
    if (against->model)
        to->against_name = against->model->file->path ? against->model->path : "the reference";
    if (to->saved || to->reference)
        return OXP_OK;
    if (!against->text)
        return error_new(OXP_E_ARGUMENT, "--against needs a model or a framework's saved outputs");
    bool is_model;
    OXP_TRY(holds_model(&is_model, against->text));
    OXP_TRY(is_model ? model_load(&job->reference, against->text, to->watcher)
                     : check_job_read_tensors(&job->saved, against->text, model, job, false));
    to->saved = job->saved;
    to->reference = job->reference;
    return OXP_OK;
}

static oxp_status read_recording(check_job *job, const oxp_options *options, const oxp_model *model)
{
    const option *recording = option_find(options, "recording");
    if (!recording)
        return OXP_OK;
    if (!recording->tensors && !recording->text)
        return error_new(OXP_E_ARGUMENT, "--recording needs a dump of tensors");
    if (recording->text)
        OXP_TRY(check_job_read_tensors(&job->recording, recording->text, model, job, true));
    job->options.recording = recording->text ? job->recording : recording->tensors;
    job->options.recording_name = recording->text ? recording->text : "in memory";
    return OXP_OK;
}

/* A folder in the test-data layout holds the inputs that its outputs came from. */
static oxp_status read_inputs_beside(check_job *job, const oxp_options *options)
{
    const char *folder = option_text(options, "against");
    if (!job->saved || !path_is_folder(folder) || option_find(options, "input"))
        return OXP_OK;
    const char *first = arena_printf(&job->memory, "%s/input_0.pb", folder);
    const char *nested = arena_printf(&job->memory, "%s/test_data_set_0/input_0.pb", folder);
    if (!first || !nested)
        return error_memory();
    read_options how = {ROLE_INPUT, .watcher = job->options.watcher};
    return path_exists(first) || path_exists(nested) ? tensors_read(job->setup.given, folder, &how)
                                                     : OXP_OK;
}

/* Beside a framework's values, the declaration is the runtime's too only if one was chosen. */
static oxp_status read_arithmetic(check_job *job, const oxp_options *options)
{
    check_options *to = &job->options;
    const char *spec = option_text(options, "arithmetic"), *scales = option_text(options, "scales");
    if (scales && !to->recording)
        return error_new(OXP_E_ARGUMENT, "--scales is for the integers of a --recording");
    if (scales) {
        OXP_TRY(scales_read(&job->scales, scales, to->watcher));
        to->scales = &job->scales.grids;
    }
    if (!spec)
        return OXP_OK;
    OXP_TRY(arithmetic_parse(&job->arithmetic, spec));
    to->arithmetic = &job->arithmetic;
    if (!to->saved || option_find(options, "engine") || option_find(options, "ort-provider") ||
        option_find(options, "ort-plugin"))
        to->engine_arithmetic = to->arithmetic;
    return OXP_OK;
}

oxp_status check_job_read(check_job *job, const oxp_options *options, const oxp_model *model)
{
    check_options *to = &job->options;
    int64_t samples = 0;
    *to = (check_options){.search_seconds = SEARCH_SECONDS, .watcher = options_monitor(options)};
    OXP_TRY(options_accept(options, ENGINE_KEYS INPUT_KEYS
                           "against steps recording reproducer samples atol rtol decimal "
                           "arithmetic scales interface varied-from specialised "
                           "allow-unchecked max-memory search-time pictures partial-report "));
    OXP_TRY(option_int(&samples, options, "samples", 1, MOST_SAMPLES));
    OXP_TRY(option_size(&to->max_memory, options, "max-memory"));
    to->specialised = option_switch(options, "specialised");
    OXP_TRY(option_double(&to->search_seconds, options, "search-time", 0, 1e9));
    OXP_TRY(read_tolerance(&to->tolerance, options));
    int rule = -1;
    OXP_TRY(option_choice(&rule, options, "interface", "strict loose"));
    to->interface = (interface_rule)(INTERFACE_STRICT + rule);
    OXP_TRY(run_setup_read(&job->setup, options, model));
    OXP_TRY(read_against(job, options, model));
    OXP_TRY(read_recording(job, options, model));
    OXP_TRY(read_inputs_beside(job, options));
    OXP_TRY(text_digits_restore(job->saved, true, &job->texts[0], model, &job->setup));
    OXP_TRY(text_digits_restore(job->recording, false, &job->texts[1], model, &job->setup));
    OXP_TRY(read_arithmetic(job, options));
    if (samples > 1 && (to->saved || to->recording))
        return error_new(OXP_E_ARGUMENT, "--samples makes up inputs, for which %s has no values",
                         to->saved ? to->against_name : to->recording_name);
    const engine_options *how = &job->setup.engine;
    to->pictures = option_switch(options, "pictures");
    to->samples = (size_t)samples;
    to->keep_evidence = option_find(options, "reproducer") != NULL;

    to->inputs = &job->setup.inputs;
    to->simulator = (sim_options){
        .threads = how->threads, .seed = how->seed, .device = how->device, .watcher = to->watcher};
    to->simulator.evict_weights = to->max_memory > 0;
    if (how->kind == ENGINE_SIM || to->recording)
        return OXP_OK;
    engine_options runtime = *how;
    runtime.device = NULL;
    return engine_start(&to->runtime, &runtime);
}

void check_job_free(check_job *job)
{
    findings_free(&job->found);
    engine_close(job->options.runtime);
    model_free(job->reference);
    tensor_set_free(job->saved);
    tensor_set_free(job->recording);
    arena_free(&job->texts[0].memory);
    arena_free(&job->texts[1].memory);
    scales_free(&job->scales);
    run_setup_free(&job->setup);
    arena_free(&job->memory);
}
