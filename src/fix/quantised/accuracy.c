/* Running eval on another candidate, and on some of the samples. */
#include "fix/quantised/search.h"

#include "eval/parts.h"
#include "eval/summary.h"
#include "model/save.h"
#include <math.h>

enum {
    MOST_PARTS = 64,
    SMALLEST_PART = 16 /* samples; each part makes its own sessions */
};

static oxp_status find_again(value_list *values, arena *memory, const oxp_model *model)
{
    value_list found = {0};
    for (size_t i = 0; i < values->count; i++) {
        oxp_value *same = graph_find_value(model->graph, values->items[i]->name);
        OXP_TRY(same ? VEC_PUSH(memory, &found, same)
                     : error_new(OXP_E_INVALID, "a cure has lost \"%.*s\"",
                                 STR_ARG(values->items[i]->name)));
    }
    *values = found;
    return OXP_OK;
}

static oxp_status narrow_job(eval_job *job, const oxp_model *candidate, const row_list *rows)
{
    job->options.model = job->sides[CANDIDATE].model = candidate;
    job->options.engine.watcher = NULL;
    job->options.tokenizer = NULL;
    OXP_TRY(find_again(&job->sides[CANDIDATE].inputs, &job->memory, candidate));
    OXP_TRY(find_again(&job->sides[CANDIDATE].outputs, &job->memory, candidate));
    return eval_job_narrow(job, rows->items, rows->count);
}

/* An evaluation in other hands. */
typedef struct spread_run {
    oxp_model *file;
    oxp_tensor *bytes;
    oxp_tensors *tasks[MOST_PARTS];
    size_t count;
} spread_run;

static oxp_status add_task(spread_run *r, const size_t *rows, size_t count)
{
    oxp_tensors **task = &r->tasks[r->count++];
    oxp_tensor *numbers;
    OXP_TRY(tensor_set_new(task));
    OXP_TRY(tensor_set_add(*task, str_of("model"), r->bytes));
    OXP_TRY(tensor_new(&numbers, NULL, DT_INT64, FORM_WIDE, 1, &(int64_t){(int64_t)count}));
    for (size_t i = 0; i < count; i++)
        numbers->i[i] = (int64_t)rows[i];
    oxp_status status = tensor_set_add(*task, str_of("rows"), numbers);
    tensor_unref(numbers);
    return status;
}

static oxp_status spread(eval_part *out, spread_run *r, const accuracy_search *s, eval_job *job)
{
    size_t count = job->data.samples.count;
    size_t size = MAX((count + MOST_PARTS - 1) / MOST_PARTS, SMALLEST_PART);
    size = (size + job->batch - 1) / job->batch * job->batch;
    OXP_TRY(model_copy(&r->file, job->options.model, job->options.model->path));
    block *file = r->file->file;
    OXP_TRY(tensor_view(&r->bytes, file, file->data, DT_UINT8, FORM_STORED, 1,
                        &(int64_t){(int64_t)file->size}));
    for (size_t first = 0; first < count; first += size)
        OXP_TRY(add_task(r, job->data.rows + first, MIN(size, count - first)));
    const oxp_tensors *parts[MOST_PARTS] = {0};
    if (s->spread(s->spread_context, (const oxp_tensors *const *)r->tasks, parts, r->count))
        return error_new(OXP_E_CANCELLED, "the evaluation of a part was cancelled");
    for (size_t i = 0; i < r->count; i++)
        if (!parts[i])
            return error_new(OXP_E_ARGUMENT, "part %zu of an evaluation has no result", i);
    return eval_parts_join(out, job, parts, r->count);
}

static oxp_status evaluate(eval_part *out, const accuracy_search *s, eval_job *job)
{
    if (!s->spread)
        return eval_run(out, job, 0, job->data.samples.count);
    spread_run r = {0};
    oxp_status status = spread(out, &r, s, job);
    for (size_t i = 0; i < r.count; i++)
        tensor_set_free(r.tasks[i]);
    tensor_unref(r.bytes);
    model_free(r.file);
    return status;
}

static oxp_status measure(accuracy *out, accuracy_search *s, eval_job *job, const row_list *rows)
{
    arena *memory = &s->memory;
    eval_part part;
    eval_summary summary;
    OXP_TRY(evaluate(&part, s, job));
    OXP_TRY(eval_summarise(&summary, job, &part));
    double scored = (double)MAX(summary.scored, 1);
    *out = (accuracy){summary.verdict == EVAL_PASS,
                      summary.loss,
                      summary.task == TASK_CLASSES ? (double)summary.flipped.count / scored
                                                   : fmax(summary.loss, 0),
                      summary.mean_error,
                      summary.has_accuracy      ? (double)summary.top1[CANDIDATE] / scored
                      : summary.detect.labelled ? summary.detect.map[CANDIDATE]
                                                : NAN,
                      summary.scored,
                      .summary = arena_printf(memory, "%s", summary.headline)};
    for (size_t i = 0; i < summary.flipped.count; i++)
        OXP_TRY(VEC_PUSH(memory, &out->flipped, rows->items[summary.flipped.items[i]]));
    return out->summary ? OXP_OK : error_memory();
}

oxp_status accuracy_measure(accuracy *out, accuracy_search *s, const oxp_model *candidate,
                            const row_list *rows)
{
    eval_job job = *s->job;
    job.memory = (arena){0};
    oxp_status status = narrow_job(&job, candidate, rows);
    if (!status)
        status = measure(out, s, &job, rows);
    arena_free(&job.memory);
    return status;
}
