#include "eval/batch.h"

#include <string.h>

/* A row of packed elements need not begin at a byte. */
static bool is_packed(const oxp_tensor *t)
{
    return t->form == FORM_STORED && dtype_stored_size(t->type, 8) < 8;
}

oxp_status tensor_row(oxp_tensor **out, const oxp_tensor *array, size_t index, bool keep_axis)
{
    int64_t dims[MAX_RANK];
    memcpy(dims, array->dims, (size_t)array->rank * sizeof *dims);
    dims[0] = 1;
    int skipped = keep_axis ? 0 : 1;
    int rank = array->rank - skipped;
    if (is_packed(array)) {
        OXP_TRY(tensor_new(out, NULL, array->type, FORM_WIDE, rank, dims + skipped));
        tensor_read((*out)->data, array, index * (*out)->count, (*out)->count);
        return OXP_OK;
    }
    size_t offset = index * (tensor_bytes(array) / (size_t)array->dims[0]);
    const void *row = offset ? (const char *)array->data + offset : array->data;
    return tensor_view(out, array->owner, row, array->type, array->form, rank, dims + skipped);
}

bool rows_form_batches(const oxp_tensor *array, const value_type *input)
{
    return array->rank != input->rank + 1;
}

oxp_status batch_of(oxp_tensor **out, block_cache *cache, oxp_tensor *const *samples, size_t count,
                    size_t size)
{
    const oxp_tensor *first = samples[0];
    if (size == 1) {
        *out = tensor_ref(first);
        return OXP_OK;
    }
    int64_t dims[MAX_RANK];
    memcpy(dims, first->dims, (size_t)first->rank * sizeof *dims);
    dims[0] = (int64_t)size;
    oxp_tensor *batch;
    OXP_TRY(tensor_new(&batch, cache, first->type, first->form, first->rank, dims));
    size_t bytes = tensor_bytes(first);
    for (size_t i = 0; i < size && bytes > 0; i++)
        memcpy((char *)batch->data + i * bytes, samples[MIN(i, count - 1)]->data, bytes);
    oxp_status status = batch->type == DT_STRING ? tensor_own_strings(batch) : OXP_OK;
    if (status)
        tensor_unref(batch);
    else
        *out = batch;
    return status;
}
