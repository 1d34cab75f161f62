#include "eval/loader.h"

#include "eval/batch.h"
#include "eval/text.h"

/* Decoding takes about a tenth of the time of even a small network, so a few threads keep up. */
#define CPUS_FOR_EACH_DECODER 4
/* Reading one page brings in its neighbours, some of which lie before it. */
#define EVICTED_BEHIND ((size_t)1 << 22)

oxp_tensor **group_tensors(const sample_group *group, const eval_job *job, int side, size_t input)
{
    return group->tensors + (input * SIDES + (size_t)side) * job->batch;
}

static size_t tensor_slots(const eval_job *job)
{
    return job->sides[CANDIDATE].inputs.count * SIDES * job->batch;
}

static oxp_status prepare_image(const loader *l, const image *picture, size_t at)
{
    const eval_side *sides = l->job->sides;
    oxp_tensor **ours = &group_tensors(&l->loading, l->job, CANDIDATE, 0)[at];
    oxp_tensor **theirs = &group_tensors(&l->loading, l->job, REFERENCE, 0)[at];
    for (int side = 0; side < SIDES; side++)
        l->loading.places[at * SIDES + (size_t)side] =
            image_place(picture, &sides[MIN(side, l->job->side_count - 1)].recipe);
    OXP_TRY(image_to_tensor(ours, l->cache, picture, &sides[CANDIDATE].recipe));
    if (l->job->side_count > 1 &&
        !image_recipes_agree(&sides[CANDIDATE].recipe, &sides[REFERENCE].recipe))
        return image_to_tensor(theirs, l->cache, picture, &sides[REFERENCE].recipe);
    *theirs = tensor_ref(*ours);
    return OXP_OK;
}

static oxp_status load_image(const loader *l, const sample *s, size_t at)
{
    block *file;
    OXP_TRY(block_map_file(&file, s->path));
    image picture;
    oxp_status status = image_decode(&picture, (str){file->data, file->size});
    block_unref(file);
    if (!status)
        status = prepare_image(l, &picture, at);
    image_free(&picture);
    return status;
}

static oxp_status load_rows(const loader *l, size_t index, size_t at)
{
    const eval_job *job = l->job;
    for (int side = 0; side < job->side_count; side++) {
        const value_list *inputs = &job->sides[side].inputs;
        for (size_t i = 0; i < inputs->count; i++) {
            const oxp_tensor *array = job->data.columns[i].array;
            OXP_TRY(tensor_row(&group_tensors(&l->loading, job, side, i)[at], array,
                               job->data.rows ? job->data.rows[index] : index,
                               rows_form_batches(array, &inputs->items[i]->type)));
        }
    }
    return OXP_OK;
}

static void load_some(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    loader *l = context;
    for (size_t at = begin; at < end; at++) {
        size_t index = l->loading.first + at;
        const sample *s = &l->job->data.samples.items[index];
        if (l->job->data.columns)
            l->loading.problems[at] = load_rows(l, index, at);
        else if (s->path)
            l->loading.problems[at] = load_image(l, s, at);
        else
            l->loading.problems[at] = error_new(OXP_E_IO, "%s", s->problem);
    }
}

static void *load_group(void *context)
{
    loader *l = context;
    pool_for(l->pool, l->loading.count, 1, load_some, l);
    return NULL;
}

static void begin_group(loader *l, size_t first)
{
    l->loading.first = first;
    l->loading.count = MIN(l->job->batch, l->end - first);
    /* Rows of arrays are only views. Without a thread, images are still read, just not ahead. */
    l->running = !l->job->data.columns && os_thread_start(&l->thread, load_group, l);
    if (!l->running)
        load_group(l);
}

static void wait_for_group(loader *l)
{
    if (l->running)
        os_thread_join(l->thread);
    l->running = false;
}

static void clear_group(sample_group *group, const eval_job *job)
{
    for (size_t i = 0; group->count > 0 && i < tensor_slots(job); i++) {
        tensor_unref(group->tensors[i]);
        group->tensors[i] = NULL;
    }
    for (size_t at = 0; at < group->count; at++) {
        oxp_error_free(group->problems[at]);
        group->problems[at] = OXP_OK;
    }
    /* Otherwise a mapped array would grow in memory as it is read. */
    for (size_t i = 0;
         group->count > 0 && job->data.columns && !job->data.rows && i < job->sides->inputs.count;
         i++) {
        const oxp_tensor *array = job->data.columns[i].array;
        size_t row = tensor_bytes(array) / job->data.samples.count;
        size_t end = (group->first + group->count) * row;
        size_t size = MIN(end, group->count * row + EVICTED_BEHIND);
        if (array->owner && array->type != DT_STRING)
            block_evict(array->owner, (const char *)array->data + end - size, size);
    }
    group->count = 0;
}

oxp_status loader_start(loader *l, const eval_job *job, size_t first, size_t end)
{
    l->job = job;
    l->end = end;
    sample_group *groups[] = {&l->ready, &l->loading};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        OXP_TRY(ARENA_NEW(&groups[i]->tensors, &l->memory, tensor_slots(job)));
        OXP_TRY(ARENA_NEW(&groups[i]->problems, &l->memory, job->batch));
        OXP_TRY(ARENA_NEW(&groups[i]->places, &l->memory, job->batch * SIDES));
    }
    OXP_TRY(block_cache_new(&l->cache));
    size_t cpus = job->options.engine.threads ? job->options.engine.threads : cpu_count();
    if (!job->data.columns)
        OXP_TRY(pool_new(&l->pool, (cpus + CPUS_FOR_EACH_DECODER - 1) / CPUS_FOR_EACH_DECODER));
    begin_group(l, first);
    return OXP_OK;
}

const sample_group *loader_next(loader *l)
{
    wait_for_group(l);
    clear_group(&l->ready, l->job);
    sample_group spare = l->ready;
    l->ready = l->loading;
    l->loading = spare;
    size_t next = l->ready.first + l->ready.count;
    if (l->ready.count > 0 && next < l->end)
        begin_group(l, next);
    return l->ready.count > 0 ? &l->ready : NULL;
}

void loader_stop(loader *l)
{
    wait_for_group(l);
    clear_group(&l->ready, l->job);
    clear_group(&l->loading, l->job);
    if (l->pool)
        pool_free(l->pool);
    if (l->cache)
        block_cache_free(l->cache);
    arena_free(&l->memory);
}

static oxp_status add_inputs(oxp_tensors *given, const eval_job *job, sample_group *group)
{
    oxp_status problem = group->problems[0];
    group->problems[0] = OXP_OK;
    OXP_TRY(problem);
    const eval_side *side = &job->sides[CANDIDATE];
    for (size_t i = 0; i < side->inputs.count; i++) {
        oxp_tensor *batch;
        OXP_TRY(batch_of(&batch, NULL, group_tensors(group, job, CANDIDATE, i), 1,
                         MAX(side->fixed_batch, 1)));
        oxp_status status = tensor_set_add(given, side->inputs.items[i]->name, batch);
        tensor_unref(batch);
        OXP_TRY(status);
    }
    const oxp_tensors *shared = job->options.inputs.given;
    for (size_t i = 0; i < shared->entries.count; i++)
        OXP_TRY(
            tensor_set_add(given, shared->entries.items[i].name, shared->entries.items[i].tensor));
    return OXP_OK;
}

oxp_status eval_sample_inputs(oxp_tensors *given, const eval_job *job, size_t index)
{
    if (job->options.task == TASK_TEXT)
        return text_sample_inputs(given, job, index);
    loader l = {0};
    oxp_status status = loader_start(&l, job, index, index + 1);
    if (!status && loader_next(&l))
        status = add_inputs(given, job, &l.ready);
    loader_stop(&l);
    return status;
}
