#include "api/job.h"
#include "api/text_options.h"
#include "base/file.h"
#include "report/decode_report.h"
#include <onnxprobe/decode.h>

#define DECODE_KEYS ENGINE_KEYS PORT_KEYS "input dim seed text tokens against steps max-memory "
#define USUAL_STEPS 16
#define MOST_STEPS 4096
#define MOST_DECODERS 2 /* of a folder: the split one and the merged one */

typedef struct named_decoder {
    const oxp_model *model;
    oxp_model *loaded;
    decoder_files files;
} named_decoder;

typedef struct decoder_list {
    named_decoder items[MOST_DECODERS];
    size_t count;
} decoder_list;

typedef struct decode_job {
    decoder_list ours, theirs;
    run_setup setup;
    engine *engine;
    decode_findings found;
    arena memory;
} decode_job;

static oxp_status load_decoders(decoder_list *out, arena *memory, const oxp_model *model,
                                const char *path, const monitor *watcher)
{
    path_list paths = {0};
    if (model)
        out->items[out->count++].model = model;
    else
        OXP_TRY(path_is_folder(path) ? decoder_folder_list(&paths, memory, path, watcher)
                                     : VEC_PUSH(memory, &paths, path));
    for (size_t i = 0; i < MIN(paths.count, MOST_DECODERS); i++) {
        named_decoder *next = &out->items[out->count++];
        OXP_TRY(model_load(&next->loaded, paths.items[i], watcher));
        next->model = next->loaded;
    }
    return OXP_OK;
}

static oxp_status open_decoders(decoder_list *list, const input_options *inputs)
{
    for (size_t i = 0; i < list->count; i++)
        OXP_TRY(decoder_files_open(&list->items[i].files, list->items[i].model, inputs, true));
    return OXP_OK;
}

static void free_decoders(decoder_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        decoder_files_free(&list->items[i].files);
        model_free(list->items[i].loaded);
    }
}

static oxp_status read_job(decode_options *out, decode_job *job, const oxp_options *options)
{
    const oxp_model *model = job->ours.items[0].model;
    const option *against = option_find(options, "against");
    *out = (decode_options){
        .inputs = &job->setup.inputs, .steps = USUAL_STEPS, .watcher = options_monitor(options)};
    OXP_TRY(option_int(&out->steps, options, "steps", 1, MOST_STEPS));
    OXP_TRY(option_size(&out->max_memory, options, "max-memory"));
    if (against && !against->model && !against->text)
        return error_new(OXP_E_ARGUMENT, "--against takes a model, or its folder");
    if (against)
        OXP_TRY(
            load_decoders(&job->theirs, &job->memory, against->model, against->text, out->watcher));
    OXP_TRY(run_setup_read(&job->setup, options, model));
    OXP_TRY(open_decoders(&job->ours, out->inputs));
    OXP_TRY(open_decoders(&job->theirs, out->inputs));
    OXP_TRY(text_options_tokenizer(&job->setup, options, model, false));
    out->simulator = job->setup.inputs.simulator;
    out->simulator.watcher = out->watcher;
    out->on_simulator = job->setup.engine.kind == ENGINE_SIM;
    OXP_TRY(run_setup_open_engine(&job->engine, &job->setup));
    out->engine = job->engine;
    return OXP_OK;
}

static oxp_status spell(str *out, decode_job *job, const token_list *ids)
{
    return job->setup.tokenizer && ids->count
               ? tokenizer_decode(out, &job->memory, job->setup.tokenizer, ids->items, ids->count)
               : OXP_OK;
}

static oxp_status spell_texts(decode_texts *out, decode_job *job)
{
    const decode_findings *found = &job->found;
    OXP_TRY(spell(&out->source, job, &found->source));
    OXP_TRY(spell(&out->prompt, job, &found->prompt));
    OXP_TRY(spell(&out->generated, job, &found->generated));
    OXP_TRY(spell(&out->reference_generated, job, &found->reference_generated));
    OXP_TRY(ARENA_NEW(&out->choices, &job->memory, found->steps.count));
    for (size_t i = 0; i < found->steps.count; i++) {
        step_finding step = found->steps.items[i];
        OXP_TRY(spell(&out->choices[i][0], job, &(token_list){&step.token, 1}));
        OXP_TRY(spell(&out->choices[i][1], job,
                      &(token_list){&step.reference_token, step.reference_token >= 0}));
    }
    return OXP_OK;
}

static oxp_status decode(oxp_report **out, decode_job *job, const oxp_model *model,
                         const char *path, const oxp_options *options)
{
    decode_options how;
    OXP_TRY(options_accept(options, DECODE_KEYS));
    OXP_TRY(load_decoders(&job->ours, &job->memory, model, path, options_monitor(options)));
    OXP_TRY(read_job(&how, job, options));
    for (size_t i = 0; i < job->ours.count; i++) {
        how.files = &job->ours.items[i].files;
        how.reference =
            job->theirs.count ? &job->theirs.items[MIN(i, job->theirs.count - 1)].files : NULL;
        OXP_TRY(decode_model(&job->found, &how));
    }
    const char *against = option_text(options, "against");
    job->found.found.against =
        against || !job->theirs.count ? against : job->theirs.items[0].model->path;
    decode_texts texts = {0};
    OXP_TRY(spell_texts(&texts, job));
    return decode_report(out, path ? path : job->ours.items[0].model->path, &job->found, &texts,
                         job->engine);
}

static oxp_status run_job(oxp_report **out, const oxp_model *model, const char *path,
                          const oxp_options *options)
{
    *out = NULL;
    decode_job job = {0};
    job_files files;
    oxp_status status = job_begin(&files, model, options);
    if (!status)
        status = decode(out, &job, model, path, options);
    decode_findings_free(&job.found);
    engine_close(job.engine);
    free_decoders(&job.theirs);
    free_decoders(&job.ours);
    run_setup_free(&job.setup);
    arena_free(&job.memory);
    return job_end(&files, out, status);
}

oxp_status oxp_decode(oxp_report **out, const oxp_model *model, const oxp_options *options)
{
    return run_job(out, model, NULL, options);
}

oxp_status oxp_decode_path(oxp_report **out, const char *path, const oxp_options *options)
{
    return run_job(out, NULL, path, options);
}
