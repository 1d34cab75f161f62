#include "api/eval.h"

#include "api/input_forms.h"
#include "api/job.h"
#include "api/text_options.h"
#include "base/file.h"
#include "base/shell.h"
#include "base/words.h"
#include "eval/parts.h"
#include "model/validate.h"
#include "report/eval_report.h"
#include <onnxprobe/eval.h>
#include <string.h>

#define EVAL_KEYS DATA_KEYS "against output pictures "
#define LARGEST_BATCH 65536
#define MOST_REPEATED_TOKENS 16
#define DEFAULT_MIN_SCORE 0.25 /* Ultralytics' default for predictions */

static data_source source_of(const oxp_options *options, const char *key)
{
    const option *entry = option_find(options, key);
    return entry ? (data_source){entry->text, entry->tensors} : (data_source){0};
}

static oxp_status read_reference(evaluation *e, const oxp_options *options, const monitor *watcher)
{
    const option *entry = option_find(options, "against");
    if (!entry)
        return OXP_OK;
    if (!entry->model && !entry->text)
        return error_new(OXP_E_ARGUMENT, "--against takes a model");
    if (entry->text)
        OXP_TRY(model_load(&e->loaded_reference, entry->text, watcher));
    e->job.options.against = entry->model ? entry->model : e->loaded_reference;
    return model_require_runnable(e->job.options.against);
}

static oxp_status read_task(eval_options *o, const oxp_options *options)
{
    static const struct {
        const char *key;
        eval_task task;
    } implied[] = {{"head", TASK_DETECT}, {"min-score", TASK_DETECT}, {"categories", TASK_DETECT},
                   {"blank", TASK_CTC},   {"max-kl", TASK_TEXT},      {"context", TASK_TEXT}};
    int task = -1, head = -1, categories = -1;
    o->min_score = DEFAULT_MIN_SCORE;
    o->blank = -1;
    OXP_TRY(option_choice(&task, options, "task", TASK_NAMES));
    OXP_TRY(option_choice(&head, options, "head", HEAD_NAMES));
    OXP_TRY(option_choice(&categories, options, "categories", CATEGORY_NAMES));
    OXP_TRY(option_double(&o->min_score, options, "min-score", 0, 1));
    OXP_TRY(option_int(&o->context, options, "context", 2, INT32_MAX));
    OXP_TRY(option_int(&o->blank, options, "blank", 0, INT32_MAX));
    o->task = (eval_task)(task + 1);
    o->head = (head_kind)(head + 1);
    o->categories = (category_numbering)(categories + 1);
    o->pictures = option_switch(options, "pictures");
    for (size_t i = 0; i < COUNT_OF(implied); i++) {
        if (!option_find(options, implied[i].key))
            continue;
        if (o->task && o->task != implied[i].task)
            return error_new(OXP_E_ARGUMENT, "--%s is for the task %s, not %s", implied[i].key,
                             task_name(implied[i].task), task_name(o->task));
        o->task = implied[i].task;
    }
    return OXP_OK;
}

/* A divergence of 0.01 costs about 1% of perplexity, so --max-drop can stand for --max-kl. */
static oxp_status read_text_task(evaluation *e, const oxp_options *options)
{
    eval_options *o = &e->job.options;
    bool is_text, needs_tokenizer;
    OXP_TRY(eval_is_of_text(&is_text, &needs_tokenizer, &e->job));
    if (!is_text)
        return OXP_OK;
    if (source_is_given(o->data.labels))
        return error_new(OXP_E_ARGUMENT,
                         "a text needs no --labels: each token is the label of the one before");
    o->task = TASK_TEXT;
    OXP_TRY(option_double(&o->max_drop, options, "max-kl", 0, 1e9));
    OXP_TRY(text_options_tokenizer(&e->setup, options, o->model, needs_tokenizer));
    o->tokenizer = e->setup.tokenizer;
    return OXP_OK;
}

/* Every part of a job would repeat what there is to say of its files, so only the step that makes
 * the report `warns`. */
oxp_status evaluation_read(evaluation *e, const oxp_model *model, const oxp_options *options,
                           bool warns)
{
    const monitor *watcher = warns ? options_monitor(options) : NULL;
    eval_options *o = &e->job.options;
    OXP_TRY(options_accept(options, REPEATED_KEYS EVAL_KEYS));
    o->data = (dataset_options){source_of(options, "data"), source_of(options, "labels"),
                                option_text(options, "classes"), .watcher = watcher};
    if (!source_is_given(o->data.data))
        return error_new(OXP_E_ARGUMENT,
                         "eval needs --data: a folder of images, a list, arrays or a text");
    int64_t batch = 0;
    OXP_TRY(option_int(&o->data.label_offset, options, "label-offset", INT32_MIN, INT32_MAX));
    OXP_TRY(option_int(&batch, options, "batch", 1, LARGEST_BATCH));
    OXP_TRY(read_task(o, options));
    OXP_TRY(option_percentage(&o->max_drop, options, "max-drop", watcher));
    OXP_TRY(option_percentage(&o->max_error, options, "max-error", watcher));
    OXP_TRY(image_options_read(&o->images, options));
    OXP_TRY(run_setup_read(&e->setup, options, model));
    OXP_TRY(read_reference(e, options, watcher));
    o->model = model;
    o->engine = e->setup.engine;
    o->inputs = e->setup.inputs;
    o->output = option_text(options, "output");
    o->batch = (size_t)batch;
    OXP_TRY(read_text_task(e, options));
    OXP_TRY(eval_prepare(&e->job));
    if (e->job.data.columns || o->task == TASK_TEXT)
        return image_options_refuse(options, e->job.data.columns ? "arrays are used as they are"
                                                                 : "the data is a text");
    image_recipe_warn(&e->job.sides[CANDIDATE].recipe, watcher);
    return OXP_OK;
}

void evaluation_free(evaluation *e)
{
    eval_job_free(&e->job);
    model_free(e->loaded_reference);
    run_setup_free(&e->setup);
}

static oxp_status finish(evaluation *e, oxp_status status)
{
    evaluation_free(e);
    return status;
}

static void add_flag(buffer *command, const char *key, const char *value)
{
    buffer_printf(command, " --%s", key);
    if (value) {
        buffer_putc(command, value[0] == '-' ? '=' : ' ');
        buffer_add_shell_word(command, str_of(value));
    }
}

/* The tokens up to the prediction that differs most. */
static void add_tokens(buffer *command, const eval_job *job, const text_parting *p)
{
    const int64_t *ids = job->data.samples.items[p->sample].tokens;
    for (size_t first = p->column - MIN(p->column, MOST_REPEATED_TOKENS), i = first; i < p->column;
         i++)
        buffer_printf(command, "%s%lld", i == first ? " --tokens " : ",", (long long)ids[i]);
}

static void add_sample(buffer *command, const eval_job *job, size_t index)
{
    const value_list *inputs = &job->sides[CANDIDATE].inputs;
    const oxp_tensors *arrays = job->data.arrays;
    for (size_t i = 0; i < inputs->count; i++) {
        buffer word = {0};
        buffer_printf(&word, "%.*s=%s", STR_ARG(inputs->items[i]->name),
                      arrays ? job->options.data.data.path : job->data.samples.items[index].path);
        for (size_t k = 0; arrays && arrays->entries.count > 1 && k < arrays->entries.count; k++) {
            const named_tensor *entry = &arrays->entries.items[k];
            if (entry->tensor == job->data.columns[i].array && entry->name.size > 0)
                buffer_printf(&word, "[%s]", entry->name.data);
            else if (entry->tensor == job->data.columns[i].array)
                buffer_printf(&word, "[arr_%zu]", k);
        }
        if (arrays)
            buffer_printf(&word, "[%zu]", index);
        add_flag(command, "input", buffer_text(&word));
        command->failed |= word.failed;
        buffer_free(&word);
    }
}

/* Adds nothing where the model or the data are not in files. */
static void add_check_command(buffer *command, const eval_job *job, const eval_summary *summary,
                              const oxp_options *options)
{
    const oxp_model *model = job->options.model;
    const oxp_model *against = job->options.against;
    bool in_files =
        model->file->path && (!against || against->file->path) && job->options.data.data.path;
    for (const option *entry = NULL; (entry = option_next(options, "input", entry));)
        in_files = in_files && entry->text;
    if (!in_files)
        return;
    buffer_printf(command, "onnxprobe check %s", model->path[0] == '-' ? "./" : "");
    buffer_add_shell_word(command, str_of(model->path));
    if (against)
        add_flag(command, "against", against->path);
    if (summary->task == TASK_TEXT)
        add_tokens(command, job, &summary->text.partings[0]);
    else
        add_sample(command, job, summary->worst);
    for (size_t i = 0; i < options->entries.count; i++)
        if (words_have(REPEATED_KEYS, str_of(options->entries.items[i].key)))
            add_flag(command, options->entries.items[i].key, options->entries.items[i].text);
}

static oxp_status conclude(oxp_report **out, eval_job *job, const eval_part *all,
                           const oxp_options *options)
{
    eval_summary summary;
    OXP_TRY(eval_summarise(&summary, job, all));
    buffer command = {0};
    add_check_command(&command, job, &summary, options);
    oxp_status status = buffer_status(&command);
    if (!status)
        status = eval_report(out, job, all, &summary, command.data);
    buffer_free(&command);
    return status;
}

oxp_status oxp_eval(oxp_report **out, const oxp_model *model, const oxp_options *options)
{
    *out = NULL;
    evaluation e = {0};
    eval_part all;
    job_files files;
    oxp_status status = job_begin(&files, model, options);
    if (!status)
        status = evaluation_read(&e, model, options, true);
    if (!status && !e.job.data.labelled && !e.job.data.transcribed && !e.job.data.boxes.present &&
        e.job.options.task != TASK_TEXT)
        status = eval_require_reference(&e.job);
    if (!status)
        status = eval_run(&all, &e.job, 0, e.job.data.samples.count);
    if (!status)
        status = conclude(out, &e.job, &all, options);
    return job_end(&files, out, finish(&e, status));
}

oxp_status oxp_eval_plan(size_t *samples, size_t *batch, const oxp_model *model,
                         const oxp_options *options)
{
    OXP_TRY(model_require_unchanged(model));
    evaluation e = {0};
    oxp_status status = evaluation_read(&e, model, options, false);
    *samples = e.job.data.samples.count;
    *batch = e.job.batch;
    return finish(&e, status);
}

static oxp_status run_part(oxp_tensors *out, eval_job *job, size_t first, size_t count)
{
    size_t samples = job->data.samples.count;
    if (first > samples || count > samples - first)
        return error_new(OXP_E_ARGUMENT,
                         "a part has %zu samples from number %zu, but the data set "
                         "here has only %zu",
                         count, first, samples);
    eval_part part;
    OXP_TRY(eval_run(&part, job, first, count));
    return eval_part_pack(out, &part);
}

static oxp_status read_part(evaluation *e, oxp_options *others, const oxp_model *model,
                            const oxp_options *options)
{
    const option *entry = option_find(options, "rows");
    if (!entry)
        return evaluation_read(e, model, options, false);
    OXP_TRY(options_accept(options, REPEATED_KEYS EVAL_KEYS "rows "));
    OXP_TRY(options_pick(others, options, REPEATED_KEYS EVAL_KEYS));
    OXP_TRY(evaluation_read(e, model, others, false));
    const oxp_tensor *numbers = entry->tensors && entry->tensors->entries.count
                                    ? entry->tensors->entries.items[0].tensor
                                    : NULL;
    if (!numbers || numbers->kind != KIND_TENSOR || !dtype_is_integer(numbers->type))
        return error_new(OXP_E_ARGUMENT, "\"rows\" takes a tensor of whole numbers");
    size_t *rows;
    OXP_TRY(ARENA_NEW(&rows, &e->job.memory, numbers->count));
    for (size_t i = 0; i < numbers->count; i++)
        rows[i] = (size_t)tensor_int_at(numbers, i);
    return eval_job_narrow(&e->job, rows, numbers->count);
}

oxp_status oxp_eval_part(oxp_tensors **out, const oxp_model *model, size_t first, size_t count,
                         const oxp_options *options)
{
    *out = NULL;
    evaluation e = {0};
    oxp_options others = {0};
    OXP_TRY(tensor_set_new(out));
    job_files files;
    oxp_status status = job_begin(&files, model, options);
    if (!status)
        status = read_part(&e, &others, model, options);
    if (!status)
        status = run_part(*out, &e.job, first, count);
    evaluation_free(&e);
    arena_free(&others.memory);
    return job_end_with_tensors(&files, out, status);
}

oxp_status oxp_eval_merge(oxp_report **out, const oxp_model *model, const oxp_tensors *const *parts,
                          size_t count, const oxp_options *options)
{
    *out = NULL;
    evaluation e = {0};
    eval_part all;
    job_files files;
    oxp_status status = job_begin(&files, model, options);
    if (!status)
        status = evaluation_read(&e, model, options, true);
    if (!status)
        status = eval_parts_join(&all, &e.job, parts, count);
    if (!status)
        status = conclude(out, &e.job, &all, options);
    return job_end(&files, out, finish(&e, status));
}
