/* A text as the inputs that hold it: its ids, their mask and their types. */
#include "inputs/decoder/feed.h"
#include "inputs/slot.h"

void input_text_free(input_text *text)
{
    tensor_unref(text->ids);
    tensor_unref(text->types);
    *text = (input_text){0};
}

int64_t slot_steered_size(const input_job *job, const input_slot *slot, int axis)
{
    int64_t size = axis >= 0 && axis < slot->rank ? slot->dims[axis] : -1;
    for (size_t i = 0;
         size < 0 && axis >= 0 && axis < slot->type->rank && i < job->options->dims.count; i++)
        if (str_equal(job->options->dims.items[i].symbol, slot->type->dims[axis].symbol))
            size = job->options->dims.items[i].size;
    return size;
}

/* The tokens that go into the cache: as many as were asked for, or as many as must. */
static int64_t tokens_before(const input_job *job, int64_t count)
{
    const decoder_ports *d = &job->decoder;
    for (size_t i = 0; d->takes_past && i < job->count; i++) {
        const input_slot *slot = &job->slots[i];
        if (!slot->link || slot->link->cross)
            continue;
        int64_t asked = slot_steered_size(job, slot, slot->link->length_axis);
        if (slot->given || asked >= 0)
            return slot->given ? 0 : asked;
    }
    return input_needs_past(job) ? MAX(count - MAX(d->length, 1), 0) : 0;
}

typedef struct text_block {
    int64_t rows, width, first, count; /* the text's tokens from `first`, then padding */
} text_block;

/* From `values`, or else `fill` for each token. */
static oxp_status give(input_job *job, const oxp_value *input, text_block b,
                       const oxp_tensor *values, int64_t fill)
{
    input_slot *slot = input ? map_get(&job->by_name, input->name) : NULL;
    if (!slot || slot->given || slot->rank != 2)
        return OXP_OK;
    oxp_tensor *rows, *typed = NULL;
    OXP_TRY(token_rows_new(&rows, b.rows, b.width));
    for (size_t at = 0; at < rows->count; at++) {
        int64_t column = (int64_t)at % b.width;
        rows->i[at] = column >= b.count ? 0 : values ? values->i[b.first + column] : fill;
    }
    oxp_status status = tensor_convert(&typed, rows, input->type.dtype);
    if (!status)
        status = frame_put(&job->from_text, input, typed);
    slot->given = status ? NULL : typed;
    slot->dims[0] = b.rows;
    slot->dims[1] = b.width;
    tensor_unref(rows);
    tensor_unref(typed);
    return status;
}

oxp_status input_take_text(input_job *job)
{
    const input_text *text = &job->options->text;
    const decoder_ports *d = &job->decoder;
    const oxp_value *tokens = d->of[PORT_TOKENS];
    if (!text->ids)
        return OXP_OK;
    if (!tokens || tokens->type.rank != 2 || !dtype_is_integer(tokens->type.dtype))
        return error_new(
            OXP_E_ARGUMENT,
            "no input seems to take the ids of tokens; name it with --port tokens=NAME");
    const input_slot *slot = map_get(&job->by_name, tokens->name);
    if (slot->given)
        return error_new(OXP_E_ARGUMENT, "\"%.*s\" is given both with -i and as a text",
                         STR_ARG(tokens->name));
    OXP_TRY(token_ids_review(text->ids, d));
    int64_t count = (int64_t)text->ids->count, before = tokens_before(job, count);
    int64_t width = slot_steered_size(job, slot, 1), rows = slot_steered_size(job, slot, 0);
    text_block b = {rows < 0 ? 1 : rows, width < 0 ? count - before : width, before,
                    count - before};
    if (b.count < 1)
        return error_new(OXP_E_ARGUMENT, "a past of %lld tokens leaves none of the text's %lld",
                         (long long)before, (long long)count);
    if (b.count > b.width || (b.count < b.width && (d->takes_past || !d->of[PORT_MASK])))
        return error_new(OXP_E_ARGUMENT, "the text has %lld tokens, and \"%.*s\" takes %lld",
                         (long long)b.count, STR_ARG(tokens->name), (long long)b.width);
    job->text_before = before;
    OXP_TRY(give(job, tokens, b, text->ids, 0));
    OXP_TRY(give(job, d->of[PORT_TOKEN_TYPES], b, text->types, 0));
    return d->takes_past ? OXP_OK : give(job, d->of[PORT_MASK], b, NULL, 1);
}
