/* A text or an array of ids, cut into windows. */
#include "eval/text.h"

#include "engine/external/tokenizer.h"
#include "inputs/decoder/feed.h"
#include "inputs/variations.h"
#include "io/tensor_file.h"
#include "io/unicode.h"
#include <string.h>

#define USUAL_CONTEXT 512 /* as llama.cpp measures perplexity */
/* The tokenizer takes a text whole, in about 150 times its size. */
#define LARGEST_TEXT ((size_t)16 << 20)
#define CHECKED_TOKENS 16

static bool names_text(data_source data)
{
    return data.path && str_has_suffix(str_of(data.path), ".txt");
}

static oxp_status read_arrays(const oxp_tensors **out, eval_job *job)
{
    data_source source = job->options.data.data;
    if (source.path && !job->data.arrays) {
        OXP_TRY(tensor_set_new(&job->data.arrays));
        OXP_TRY(tensors_read(job->data.arrays, source.path, NULL));
    }
    *out = source.path ? job->data.arrays : source.tensors;
    return OXP_OK;
}

oxp_status eval_is_of_text(bool *out, bool *needs_tokenizer, eval_job *job)
{
    const eval_options *o = &job->options;
    data_source data = o->data.data;
    *out = o->task == TASK_TEXT;
    *needs_tokenizer = names_text(data);
    if (o->task != TASK_UNKNOWN || source_is_given(o->data.labels))
        return OXP_OK;
    decoder_ports d;
    OXP_TRY(decoder_recognise(&d, &job->memory, o->model, &o->inputs.wishes, NULL));
    *out = d.of[PORT_LOGITS] && names_text(data);
    if (*out || !d.of[PORT_LOGITS] || !d.takes_past || o->inputs.given->entries.count)
        return OXP_OK;
    *out = data.path ? str_has_suffix(str_of(data.path), ".npy") : data.tensors->entries.count == 1;
    return OXP_OK;
}

/* With the line ends that a model was trained on, however the file was saved. */
static oxp_status read_text(input_text *out, eval_job *job)
{
    const char *path = job->options.data.data.path;
    str text;
    OXP_TRY(dataset_text(&text, &job->data, path));
    if (!text.data || text.size > LARGEST_TEXT)
        return error_new(text.data ? OXP_E_LIMIT : OXP_E_FORMAT,
                         "%s is no text of up to %zu MiB; give its tokens' ids as an array", path,
                         LARGEST_TEXT >> 20);
    buffer plain = {0};
    while (text.size) {
        size_t before = text.size;
        str line = text_take_line(&text);
        buffer_add(&plain, line.data, line.size);
        buffer_puts(&plain, before - text.size > line.size ? "\n" : "");
    }
    oxp_status status = buffer_status(&plain);
    if (!status)
        status = tokenizer_encode(out, job->options.tokenizer, str_of(buffer_text(&plain)));
    buffer_free(&plain);
    return status;
}

static oxp_status read_ids(input_text *out, eval_job *job, const decoder_ports *d)
{
    const oxp_tensors *arrays;
    OXP_TRY(read_arrays(&arrays, job));
    const oxp_tensor *ids = arrays->entries.count == 1
                                ? arrays->entries.items[0].tensor
                                : tensor_set_find(arrays, d->of[PORT_TOKENS]->name);
    if (!ids || ids->kind != KIND_TENSOR || !dtype_is_integer(ids->type) || ids->rank < 1 ||
        ids->rank > 2)
        return error_new(OXP_E_FORMAT,
                         "--data for a language model is a .txt file, or one array of "
                         "token ids with one or two axes");
    OXP_TRY(tensor_new(&out->ids, NULL, DT_INT64, FORM_WIDE, ids->rank, ids->dims));
    for (size_t i = 0; i < ids->count; i++)
        out->ids->i[i] = tensor_int_at(ids, i);
    /* A mask beside them says which are padding. */
    const oxp_tensor *mask =
        d->of[PORT_MASK] ? tensor_set_find(arrays, d->of[PORT_MASK]->name) : NULL;
    OXP_TRY(token_ids_review(out->ids, d));
    if (mask && (mask->kind != KIND_TENSOR || mask->type == DT_STRING || !shape_equal(mask, ids)))
        return error_new(OXP_E_FORMAT, "the mask is %s, and the ids are %s", SHAPE_OF(mask),
                         SHAPE_OF(ids));
    for (size_t i = 0; mask && i < ids->count; i++)
        out->ids->i[i] = tensor_double_at(mask, i) != 0 ? out->ids->i[i] : PADDING;
    return OXP_OK;
}

/* The most tokens that it takes. Without a config, its first table of positions ends them. */
static oxp_status find_reach(int64_t *reach, eval_job *job, const decoder_ports *d)
{
    variation_list lengths = {0};
    OXP_TRY(d->config.context > 0 ? OXP_OK
                                  : variations_of_lengths(&lengths, &job->memory, d->model));
    int64_t ends[] = {d->config.context, d->capacity, d->takes_past ? 0 : d->length, 0};
    for (size_t i = lengths.count; i-- > 0;)
        ends[3] = lengths.items[i].table ? lengths.items[i].length : ends[3];
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        *reach = ends[i] > 0 ? MIN(*reach, ends[i]) : *reach;
    return OXP_OK;
}

static oxp_status add_window(eval_job *job, const int64_t *head, size_t leading, const int64_t *ids,
                             size_t count)
{
    int64_t *kept;
    if (leading + count < 2)
        return OXP_OK;
    OXP_TRY(ARENA_NEW(&kept, &job->data.memory, leading + count));
    memcpy(kept, head, leading * sizeof *kept);
    memcpy(kept + leading, ids, count * sizeof *kept);
    return VEC_PUSH(&job->data.memory, &job->data.samples,
                    (sample){.tokens = kept, .token_count = leading + count});
}

/* Each row is a text of its own. Each of its windows starts with the tokens that the tokenizer put
 * first, as the model expects. */
static oxp_status cut_windows(eval_job *job, const input_text *text)
{
    size_t width = (size_t)text->ids->dims[text->ids->rank - 1],
           context = (size_t)job->options.context;
    size_t leading = text->leading < context ? text->leading : 0;
    for (int64_t *row = text->ids->i; width && row < text->ids->i + text->ids->count;
         row += width) {
        size_t count = 0;
        for (size_t i = 0; i < width; i++)
            if (row[i] != PADDING)
                row[count++] = row[i];
        for (size_t at = leading; at < count; at += context - leading)
            OXP_TRY(add_window(job, row, leading, row + at, MIN(context - leading, count - at)));
    }
    return job->data.samples.count
               ? OXP_OK
               : error_new(OXP_E_FORMAT,
                           "--data holds no two tokens in a row, so nothing can be predicted");
}

static oxp_status prepare(eval_job *job, decoder_files files[SIDES], input_text *text)
{
    eval_options *o = &job->options;
    int64_t reach = INT64_MAX;
    for (int side = 0; side < SIDES; side++) {
        eval_side *s = &job->sides[side];
        OXP_TRY(decoder_files_open(&files[side], s->model, &o->inputs, false));
        const decoder_ports *d = files[side].of[FILE_FIRST];
        if (d->of[PORT_SOURCE] || !dtype_is_integer(d->of[PORT_TOKENS]->type.dtype))
            return decoder_unclear(
                d, "the task text is for a decoder that reads ids, and has no encoder");
        OXP_TRY(decoder_require_complete(&files[side]));
        OXP_TRY(find_reach(&reach, job, d));
        OXP_TRY(VEC_PUSH(&job->memory, &s->inputs,
                         graph_find_value(s->model->graph, d->of[PORT_TOKENS]->name)));
        OXP_TRY(VEC_PUSH(&job->memory, &s->outputs,
                         graph_find_value(s->model->graph, d->of[PORT_LOGITS]->name)));
    }
    if (o->context > reach)
        return error_new(OXP_E_ARGUMENT, "--context is %lld, and the model takes %lld tokens",
                         (long long)o->context, (long long)reach);
    o->context = o->context ? o->context : MIN(reach, USUAL_CONTEXT);
    job->output_names = &job->sides[REFERENCE].outputs.items[0]->name;
    job->batch = 1;
    bool is_text = names_text(o->data.data);
    OXP_TRY(is_text ? read_text(text, job) : read_ids(text, job, files[CANDIDATE].of[FILE_FIRST]));
    OXP_TRY(is_text ? token_ids_review(text->ids, files[CANDIDATE].of[FILE_FIRST]) : OXP_OK);
    return cut_windows(job, text);
}

oxp_status text_prepare(eval_job *job)
{
    decoder_files files[SIDES] = {0};
    input_text text = {0};
    oxp_status status = prepare(job, files, &text);
    input_text_free(&text);
    for (int side = 0; side < SIDES; side++)
        decoder_files_free(&files[side]);
    return status;
}

oxp_status text_sample_inputs(oxp_tensors *given, const eval_job *job, size_t index)
{
    const sample *s = &job->data.samples.items[index];
    oxp_tensor *ids;
    OXP_TRY(token_rows_new(&ids, 1, (int64_t)MIN(s->token_count, CHECKED_TOKENS)));
    memcpy(ids->i, s->tokens, tensor_bytes(ids));
    oxp_status status = tensor_set_add(given, job->sides[CANDIDATE].inputs.items[0]->name, ids);
    tensor_unref(ids);
    return status;
}
