/* Running eval on another candidate, and on some of the samples. */
#include "fix/quantised/search.h"

#include "eval/summary.h"
#include <math.h>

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
    const sample *all = job->data.samples.items;
    job->options.model = job->sides[CANDIDATE].model = candidate;
    job->options.engine.watcher = NULL;
    job->options.tokenizer = NULL;
    OXP_TRY(find_again(&job->sides[CANDIDATE].inputs, &job->memory, candidate));
    OXP_TRY(find_again(&job->sides[CANDIDATE].outputs, &job->memory, candidate));
    OXP_TRY(ARENA_NEW(&job->data.samples.items, &job->memory, rows->count));
    for (size_t i = 0; i < rows->count; i++)
        job->data.samples.items[i] = all[rows->items[i]];
    job->data.samples.count = rows->count;
    job->data.rows = rows->items;
    return OXP_OK;
}

static oxp_status measure(accuracy *out, arena *memory, eval_job *job, const row_list *rows)
{
    eval_part part;
    eval_summary summary;
    OXP_TRY(eval_run(&part, job, 0, rows->count));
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
        status = measure(out, &s->memory, &job, rows);
    arena_free(&job.memory);
    return status;
}
