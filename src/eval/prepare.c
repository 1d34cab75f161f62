#include "base/wire.h"
#include "eval/batch.h"
#include "eval/eval.h"
#include "eval/image_input.h"
#include "eval/text.h"
#include "inputs/names.h"

/* A default batch holds about this much input: enough to spread the cost of a call, and little
 * enough for the activations to stay in the cache. */
#define BATCH_BYTES ((size_t)1 << 21)
/* A model with a fixed batch runs no larger for it, and a larger group is handed over less often.
 */
#define FIXED_GROUP_BYTES ((size_t)1 << 23)
#define LARGEST_DEFAULT_BATCH 64

static oxp_status find_inputs(eval_job *job)
{
    const eval_options *options = &job->options;
    const oxp_tensors *given = options->inputs.given;
    for (size_t i = 0; i < given->entries.count; i++)
        if (given->entries.items[i].name.size == 0)
            return error_new(OXP_E_ARGUMENT, "eval needs the name of an input that is the same for "
                                             "every sample: -i NAME=PATH");
    const oxp_value *input;
    for (size_t i = 0; (input = inputs_at(options->model, i)); i++) {
        if (tensor_set_find(given, input->name))
            continue;
        OXP_TRY(VEC_PUSH(&job->memory, &job->sides[CANDIDATE].inputs, (oxp_value *)input));
        if (!options->against)
            continue;
        const oxp_value *twin = graph_find_value(options->against->graph, input->name);
        twin = twin && twin->is_input ? twin : inputs_at(options->against, i);
        if (!twin)
            return error_new(OXP_E_ARGUMENT, "%s has no input for \"%.*s\"", options->against->path,
                             STR_ARG(input->name));
        OXP_TRY(VEC_PUSH(&job->memory, &job->sides[REFERENCE].inputs, (oxp_value *)twin));
    }
    if (job->sides[CANDIDATE].inputs.count == 0)
        return error_new(OXP_E_ARGUMENT, "%s: no input is left for the data", options->model->path);
    if (!options->against)
        job->sides[REFERENCE].inputs = job->sides[CANDIDATE].inputs;
    return OXP_OK;
}

static oxp_status find_outputs(eval_job *job)
{
    const char *only = job->options.output;
    const oxp_model *reference = job->sides[REFERENCE].model;
    const value_list *ours = &job->options.model->graph->outputs;
    const value_list *theirs = &reference->graph->outputs;
    bool scores_named = false;
    for (size_t i = 0; i < ours->count; i++) {
        oxp_value *output = ours->items[i];
        if (only && !str_is(output->name, only))
            continue;
        oxp_value *twin = graph_find_value(reference->graph, output->name);
        if (!twin || !twin->is_output)
            twin = theirs->count == ours->count || theirs->count == 1
                       ? theirs->items[MIN(i, theirs->count - 1)]
                       : NULL;
        if (!twin || (!only && theirs->count < ours->count))
            return error_new(OXP_E_ARGUMENT,
                             "%s has other outputs than %s; choose one with "
                             "--output NAME",
                             reference->path, job->options.model->path);
        if (!scores_named && output->type.kind == KIND_TENSOR &&
            name_has_word(output->name,
                          "label logit logits prob probs probabilities scores softmax")) {
            scores_named = true;
            job->class_output = job->sides[CANDIDATE].outputs.count;
        }
        OXP_TRY(VEC_PUSH(&job->memory, &job->sides[CANDIDATE].outputs, output));
        OXP_TRY(VEC_PUSH(&job->memory, &job->sides[REFERENCE].outputs, twin));
    }
    if (job->sides[CANDIDATE].outputs.count == 0)
        return error_new(OXP_E_ARGUMENT, "%s has no output \"%s\"", job->options.model->path,
                         only ? only : "");
    const value_list *compared = &job->sides[REFERENCE].outputs;
    OXP_TRY(ARENA_NEW(&job->output_names, &job->memory, compared->count));
    for (size_t i = 0; i < compared->count; i++)
        job->output_names[i] = compared->items[i]->name;
    return OXP_OK;
}

/* Whether labels would be lines of text. They are read before any output is seen. */
static bool gives_sequences(const eval_job *job)
{
    const value_type *type = &job->sides[REFERENCE].outputs.items[job->class_output]->type;
    if (job->options.task != TASK_UNKNOWN)
        return job->options.task == TASK_CTC;
    return type->rank == 3 && type->dims[1].size != 1 && type->dims[2].size != 1;
}

/* PaddleOCR's exports carry their alphabet in the metadata. */
static str listed_characters(const oxp_model *model)
{
    enum {
        MODEL_METADATA = 14,
        ENTRY_KEY = 1,
        ENTRY_VALUE = 2
    };
    wire_reader fields = wire_read((str){model->file->data, model->file->size});
    for (wire_field f; wire_next(&f, &fields);) {
        str parts[ENTRY_VALUE + 1] = {{0}};
        wire_reader entry = wire_read(f.bytes);
        for (wire_field part; f.number == MODEL_METADATA && wire_next(&part, &entry);)
            if (part.number <= ENTRY_VALUE)
                parts[part.number] = part.bytes;
        if (str_is(parts[ENTRY_KEY], "character"))
            return parts[ENTRY_VALUE];
    }
    return (str){0};
}

/* Whether the file promises that each output has a row for each row of the input. */
static bool outputs_follow_batch(const eval_side *side)
{
    const value_type *input = &side->inputs.items[0]->type;
    for (size_t i = 0; i < side->outputs.count; i++) {
        const value_type *output = &side->outputs.items[i]->type;
        if (input->rank < 1 || output->kind != KIND_TENSOR || output->rank < 1 ||
            output->dims[0].size >= 0 || !str_equal(output->dims[0].symbol, input->dims[0].symbol))
            return false;
    }
    return true;
}

/* Also gives the bytes of one sample, or 0 where samples differ in size. */
static oxp_status fit_images(eval_side *side, size_t *sample_bytes, const eval_job *job)
{
    if (side->inputs.count > 1)
        return error_new(OXP_E_ARGUMENT,
                         "%s: images feed one input, \"%.*s\"; give \"%.*s\" with "
                         "-i NAME=PATH",
                         side->model->path, STR_ARG(side->inputs.items[0]->name),
                         STR_ARG(side->inputs.items[1]->name));
    image_recipe *r = &side->recipe;
    OXP_TRY(error_context(
        image_recipe_for(r, &job->options.images, side->inputs.items[0], &job->options.inputs),
        "%s", side->model->path));
    side->fixed_batch = r->has_batch_axis ? (size_t)MAX(r->batch, 0) : 1;
    if (r->size[0] > 0 && r->size[1] > 0)
        *sample_bytes = dtype_stored_size(r->type, (size_t)(r->size[0] * r->size[1] * r->channels));
    return OXP_OK;
}

static void fit_arrays(eval_side *side, size_t *sample_bytes, const dataset *data)
{
    for (size_t i = 0; i < side->inputs.count; i++) {
        const oxp_tensor *array = data->columns[i].array;
        const value_type *type = &side->inputs.items[i]->type;
        *sample_bytes += tensor_bytes(array) / data->samples.count;
        if (!rows_form_batches(array, type))
            side->fixed_batch = 1;
        else if (side->fixed_batch == 0 && type->rank > 0 && type->dims[0].size > 0)
            side->fixed_batch = (size_t)type->dims[0].size;
    }
}

static oxp_status choose_batch(eval_job *job)
{
    size_t suggested = LARGEST_DEFAULT_BATCH;
    size_t unit = 1;
    for (int s = 0; s < job->side_count; s++) {
        eval_side *side = &job->sides[s];
        size_t bytes = 0;
        if (job->data.columns)
            fit_arrays(side, &bytes, &job->data);
        else
            OXP_TRY(fit_images(side, &bytes, job));
        if (side->fixed_batch == 0 && !job->options.batch && !(bytes && outputs_follow_batch(side)))
            side->fixed_batch = 1;
        size_t room = side->fixed_batch ? FIXED_GROUP_BYTES : BATCH_BYTES;
        suggested = MIN(suggested, bytes ? room / bytes : 1);
        unit = MAX(unit, side->fixed_batch);
    }
    size_t wanted = job->options.batch ? job->options.batch : MAX(suggested, 1);
    job->batch = (wanted + unit - 1) / unit * unit;
    return OXP_OK;
}

oxp_status eval_prepare(eval_job *job)
{
    eval_options *options = &job->options;
    const oxp_model *against = options->against;
    job->sides[CANDIDATE] = (eval_side){options->model, options->engine.kind};
    job->sides[REFERENCE] = against ? (eval_side){against, options->engine.kind}
                                    : (eval_side){options->model, ENGINE_SIM};
    job->side_count = against || options->engine.kind != ENGINE_SIM ? 2 : 1;
    const char *device = options->engine.device;
    if (against && options->engine.kind != ENGINE_SIM && device && !str_is(str_of(device), "cpu"))
        return error_new(OXP_E_ARGUMENT, "--device is for the simulator, which runs neither model");
    if (options->task == TASK_TEXT)
        return text_prepare(job);
    OXP_TRY(find_inputs(job));
    OXP_TRY(find_outputs(job));
    options->data.inputs = job->sides[CANDIDATE].inputs;
    options->data.transcripts = gives_sequences(job);
    options->data.alphabet = listed_characters(job->sides[REFERENCE].model);
    OXP_TRY(dataset_open(&job->data, &options->data));
    if (options->task == TASK_UNKNOWN && job->data.boxes.given)
        options->task = TASK_DETECT;
    return choose_batch(job);
}

oxp_status eval_job_narrow(eval_job *job, const size_t *rows, size_t count)
{
    sample *chosen;
    OXP_TRY(ARENA_NEW(&chosen, &job->memory, count));
    for (size_t i = 0; i < count; i++) {
        if (rows[i] >= job->data.samples.count)
            return error_new(OXP_E_ARGUMENT, "the data set here has only %zu samples",
                             job->data.samples.count);
        chosen[i] = job->data.samples.items[rows[i]];
    }
    job->data.samples.items = chosen;
    job->data.samples.count = count;
    job->data.rows = rows;
    return OXP_OK;
}

oxp_status eval_require_reference(const eval_job *job)
{
    if (job->side_count > 1)
        return OXP_OK;
    return error_new(OXP_E_ARGUMENT, "with --engine sim, no labels and no --against "
                                     "there is nothing to compare");
}

void eval_job_free(eval_job *job)
{
    dataset_free(&job->data);
    arena_free(&job->memory);
}
