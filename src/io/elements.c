#include "io/elements.h"

#include <string.h>

size_t element_size(dtype type)
{
    return (dtype_bits(type) + 7) / 8;
}

static bool is_packed(dtype type)
{
    return type != DT_BOOL && dtype_bits(type) < 8;
}

oxp_status tensor_from_elements(oxp_tensor **out, block *owner, const void *data, dtype type,
                                int rank, const int64_t *dims)
{
    if (!is_packed(type))
        return tensor_view(out, owner, data, type, FORM_STORED, rank, dims);
    OXP_TRY(tensor_new(out, NULL, type, FORM_STORED, rank, dims));
    const unsigned char *elements = data;
    unsigned char *packed = (*out)->data;
    unsigned bits = dtype_bits(type);
    unsigned pending = 0;
    unsigned pending_bits = 0;
    for (size_t i = 0; i < (*out)->count; i++) {
        pending |= (elements[i] & ((1U << bits) - 1)) << pending_bits;
        pending_bits += bits;
        if (pending_bits >= 8) {
            *packed++ = (unsigned char)pending;
            pending >>= 8;
            pending_bits -= 8;
        }
    }
    if (pending_bits > 0)
        *packed = (unsigned char)pending;
    return OXP_OK;
}

static void unpack(unsigned char *elements, const oxp_tensor *stored)
{
    const unsigned char *packed = stored->data;
    unsigned bits = dtype_bits(stored->type);
    unsigned pending = 0;
    unsigned pending_bits = 0;
    for (size_t i = 0; i < stored->count; i++) {
        if (pending_bits < bits) {
            pending |= (unsigned)*packed++ << pending_bits;
            pending_bits += 8;
        }
        elements[i] = (unsigned char)(pending & ((1U << bits) - 1));
        pending >>= bits;
        pending_bits -= bits;
    }
}

oxp_status tensor_to_elements(oxp_tensor **out, block_cache *cache, const oxp_tensor *t)
{
    if (!is_packed(t->type))
        return tensor_to_form(out, cache, t, FORM_STORED);
    oxp_tensor *stored;
    OXP_TRY(tensor_to_form(&stored, cache, t, FORM_STORED));
    oxp_status status = tensor_new(out, cache, DT_UINT8, FORM_STORED, t->rank, t->dims);
    if (!status)
        unpack((*out)->data, stored);
    tensor_unref(stored);
    return status;
}

bool tensors_form_map(const oxp_tensor *const *items, size_t count)
{
    return count == 2 && items[0]->kind == KIND_TENSOR && items[1]->kind == KIND_TENSOR &&
           items[0]->rank == 1 && shape_equal(items[0], items[1]) &&
           (items[0]->type == DT_STRING || dtype_is_integer(items[0]->type));
}
