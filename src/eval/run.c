#include "eval/batch.h"
#include "eval/loader.h"
#include "eval/score.h"
#include "eval/text.h"
#include <string.h>

typedef struct runner {
    eval_job *job;
    eval_part *part;
    size_t first;
    loader samples;
    engine *engines[SIDES];
    engine_plan *plans[SIDES];
    monitor engine_watcher; /* an engine's own progress would replace ours on the screen */
    block_cache *cache;
    /* For each sample of the group, its share of each output. */
    oxp_tensor **shares[SIDES];
    /* The samples of one run, by their place in the group, and their tensors for one input. */
    size_t *members;
    oxp_tensor **gathered;
    bool labels_checked;
} runner;

static size_t output_count(const runner *r)
{
    return r->job->sides[CANDIDATE].outputs.count;
}

static int only_ask_to_stop(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage;
    (void)done;
    (void)total;
    const monitor *watcher = context;
    return watcher->progress(watcher->progress_context, NULL, 0, 0);
}

static oxp_status open_engines(runner *r)
{
    const eval_job *job = r->job;
    engine_options options = job->options.engine;
    if (options.watcher && options.watcher->progress) {
        r->engine_watcher = *options.watcher;
        r->engine_watcher.progress = only_ask_to_stop;
        r->engine_watcher.progress_context = (void *)options.watcher;
        options.watcher = &r->engine_watcher;
    }
    for (int side = 0; side < job->side_count; side++) {
        options.kind = job->sides[side].engine;
        if (side == REFERENCE && options.kind == job->sides[CANDIDATE].engine)
            r->engines[side] = r->engines[CANDIDATE];
        else
            OXP_TRY(engine_open(&r->engines[side], &options));
        const char *name = engine_name(r->engines[side]);
        r->part->engines[side] = str_of(arena_copy(&r->job->memory, name, strlen(name)));
    }
    return OXP_OK;
}

static oxp_status gather_inputs(oxp_tensors *given, runner *r, const sample_group *group, int side,
                                size_t count, size_t size)
{
    const value_list *inputs = &r->job->sides[side].inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        for (size_t k = 0; k < count; k++)
            r->gathered[k] = group_tensors(group, r->job, side, i)[r->members[k]];
        oxp_tensor *batch;
        OXP_TRY(batch_of(&batch, r->cache, r->gathered, count, size));
        oxp_status status = tensor_set_add(given, inputs->items[i]->name, batch);
        tensor_unref(batch);
        OXP_TRY(status);
    }
    const oxp_tensors *constant = r->job->options.inputs.given;
    for (size_t i = 0; i < constant->entries.count; i++)
        OXP_TRY(tensor_set_add(given, constant->entries.items[i].name,
                               constant->entries.items[i].tensor));
    return OXP_OK;
}

static oxp_status infer(frame *outputs, runner *r, int side, const frame *inputs)
{
    const eval_side *s = &r->job->sides[side];
    if (!r->plans[side]) {
        /* All outputs, as in a deployed session, even where only one is compared. */
        engine_request request = engine_request_deployed(s->model);
        request.timed = true;
        OXP_TRY(engine_prepare(&r->plans[side], r->engines[side], &request, inputs));
    }
    OXP_TRY(engine_plan_run(r->plans[side], inputs, frame_sink(outputs)));
    r->part->inference_seconds += engine_plan_seconds(r->plans[side]);
    return OXP_OK;
}

static oxp_status share_out(runner *r, int side, const frame *outputs, size_t count, size_t size)
{
    const eval_side *s = &r->job->sides[side];
    for (size_t i = 0; i < s->outputs.count; i++) {
        const oxp_tensor *whole = frame_get(outputs, s->outputs.items[i]);
        bool by_rows = whole && whole->kind == KIND_TENSOR && whole->rank > 0 &&
                       (size_t)whole->dims[0] == size;
        bool by_items = whole && whole->kind == KIND_SEQUENCE && whole->count == size;
        if (!by_rows && !by_items && (size > 1 || !whole))
            return error_new(OXP_E_ARGUMENT,
                             "%s: output \"%.*s\" has no row for each of the %zu "
                             "samples of a batch; use --batch 1, or choose another with --output",
                             s->model->path, STR_ARG(s->outputs.items[i]->name), size);
        for (size_t k = 0; k < count; k++) {
            oxp_tensor **share = &r->shares[side][r->members[k] * s->outputs.count + i];
            if (by_rows)
                OXP_TRY(tensor_row(share, whole, k, true));
            else
                *share = tensor_ref(by_items ? whole->items[k] : whole);
        }
    }
    return OXP_OK;
}

static oxp_status explain_failure(oxp_status status, const runner *r, int side, size_t first,
                                  size_t size)
{
    if (error_is(status, OXP_E_UNSUPPORTED) && side == REFERENCE && !r->job->options.against)
        return error_context(status, "the simulator cannot be the reference (use --against)");
    if (!status || error_is(status, OXP_E_CANCELLED))
        return status;
    const char *name = r->job->data.samples.items[first].name;
    const char *batch = size > 1 && !r->job->sides[side].fixed_batch
                            ? " and the rest of its batch (try --batch 1)"
                            : "";
    return name ? error_context(status, "on %s%s", name, batch)
                : error_context(status, "on sample %zu%s", first, batch);
}

/* Runs the first `count` of the members. */
static oxp_status run_batch(runner *r, const sample_group *group, int side, size_t count)
{
    const eval_side *s = &r->job->sides[side];
    size_t size = s->fixed_batch ? s->fixed_batch : count;
    oxp_tensors *given;
    OXP_TRY(tensor_set_new(&given));
    input_options options = {given, .given_only = true, .watcher = r->job->options.inputs.watcher};
    frame inputs = {0};
    frame outputs = {0};
    oxp_status status = gather_inputs(given, r, group, side, count, size);
    bool repeats_warnings = r->plans[side] || (side == REFERENCE && !r->job->options.against);
    if (!status)
        status = inputs_make(&inputs, NULL, s->model, &options, repeats_warnings);
    if (!status)
        status = explain_failure(infer(&outputs, r, side, &inputs), r, side,
                                 group->first + r->members[0], size);
    if (!status)
        status = share_out(r, side, &outputs, count, size);
    frame_clear(&outputs);
    frame_clear(&inputs);
    tensor_set_free(given);
    return status;
}

static oxp_status run_side(runner *r, const sample_group *group, int side)
{
    oxp_tensor *const *tensors = group_tensors(group, r->job, side, 0);
    size_t room = r->job->sides[side].fixed_batch;
    size_t count = 0;
    for (size_t at = 0; at < group->count; at++) {
        if (group->problems[at])
            continue;
        if (count > 0 && (count == room || !shape_equal(tensors[at], tensors[r->members[0]]))) {
            OXP_TRY(run_batch(r, group, side, count));
            count = 0;
        }
        r->members[count++] = at;
    }
    return count > 0 ? run_batch(r, group, side, count) : OXP_OK;
}

static oxp_status record_sample(runner *r, const sample_group *group, size_t at)
{
    size_t place = group->first + at - r->first;
    eval_record *record = &r->part->records[place];
    record->fingerprint = sample_fingerprint(&r->job->data.samples.items[group->first + at]);
    if (group->problems[at]) {
        const char *text = oxp_error_message(group->problems[at]);
        r->part->problems[place] = str_of(arena_copy(&r->job->memory, text, strlen(text)));
        bool fatal = error_is(group->problems[at], OXP_E_MEMORY) || !r->part->problems[place].size;
        return fatal ? error_memory() : OXP_OK;
    }
    size_t offset = at * output_count(r);
    int last = r->job->side_count - 1;
    scoring s = {r->job,
                 r->part,
                 place,
                 &r->job->data.samples.items[group->first + at],
                 record,
                 {r->shares[CANDIDATE] + offset, r->shares[last] + offset},
                 group_tensors(group, r->job, last, 0)[at],
                 r->job->data.columns ? NULL : &group->places[at * SIDES]};
    OXP_TRY(eval_score(&s));
    /* The summary would find this too, but only after the whole run. */
    bool first = !r->labels_checked;
    r->labels_checked = true;
    return first ? eval_check_labels(r->job, (size_t)record->classes) : OXP_OK;
}

static void drop_shares(runner *r)
{
    for (int side = 0; side < SIDES; side++) {
        for (size_t i = 0; r->shares[side] && i < r->job->batch * output_count(r); i++) {
            tensor_unref(r->shares[side][i]);
            r->shares[side][i] = NULL;
        }
    }
}

static oxp_status run_all(runner *r, size_t count)
{
    eval_job *job = r->job;
    OXP_TRY(ARENA_NEW(&r->part->records, &job->memory, count));
    OXP_TRY(ARENA_NEW(&r->part->problems, &job->memory, count));
    OXP_TRY(ARENA_NEW(&r->part->details, &job->memory, count));
    if (job->options.task == TASK_TEXT) {
        OXP_TRY(open_engines(r));
        return text_run(r->part, job, r->engines, r->first);
    }
    OXP_TRY(ARENA_NEW(&r->members, &job->memory, job->batch));
    OXP_TRY(ARENA_NEW(&r->gathered, &job->memory, job->batch));
    for (int side = 0; side < SIDES; side++)
        OXP_TRY(ARENA_NEW(&r->shares[side], &job->memory, job->batch * output_count(r)));
    OXP_TRY(block_cache_new(&r->cache));
    OXP_TRY(loader_start(&r->samples, job, r->first, r->first + count));
    OXP_TRY(open_engines(r));
    for (const sample_group *group; (group = loader_next(&r->samples));) {
        for (int side = 0; side < job->side_count; side++)
            OXP_TRY(run_side(r, group, side));
        for (size_t at = 0; at < group->count; at++)
            OXP_TRY(record_sample(r, group, at));
        drop_shares(r);
        OXP_TRY(monitor_tick(job->options.engine.watcher, "evaluating",
                             group->first + group->count - r->first, count));
    }
    return OXP_OK;
}

oxp_status eval_run(eval_part *out, eval_job *job, size_t first, size_t count)
{
    *out = (eval_part){count};
    double started = clock_seconds();
    runner r = {job, out, first};
    oxp_status status = run_all(&r, count);
    drop_shares(&r);
    loader_stop(&r.samples);
    for (int side = SIDES - 1; side >= 0; side--) {
        if (r.plans[side])
            engine_plan_free(r.plans[side]);
        if (side == CANDIDATE || r.engines[side] != r.engines[CANDIDATE])
            engine_close(r.engines[side]);
    }
    if (r.cache)
        block_cache_free(r.cache);
    out->seconds = clock_seconds() - started;
    return status;
}
