#include "tensor/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

short_text shape_text(int rank, const int64_t *dims)
{
    short_text out = {"["};
    size_t used = 1;
    for (int axis = 0; axis < rank; axis++) {
        if (used + 28 > sizeof out.text) {
            used += (size_t)snprintf(out.text + used, sizeof out.text - used, ",...");
            break;
        }
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                                 axis ? "," : "", dims[axis]);
    }
    snprintf(out.text + used, sizeof out.text - used, "]");
    return out;
}

oxp_status shape_count(size_t *out, int rank, const int64_t *dims)
{
    if (rank < 0 || rank > MAX_RANK)
        return error_new(OXP_E_LIMIT, "a tensor has %d axes; the limit is %d", rank, MAX_RANK);
    /* The other sizes of an empty tensor are held to the limit too, so that no span overflows. */
    size_t count = 1;
    bool empty = false;
    for (int axis = 0; axis < rank; axis++) {
        if (dims[axis] < 0)
            return error_new(OXP_E_INVALID, "the shape %s has a negative size",
                             shape_text(rank, dims).text);
        empty |= dims[axis] == 0;
        if (!checked_size(&count, count, (size_t)MAX(dims[axis], 1)) || count > MAX_ELEMENTS)
            return error_new(OXP_E_LIMIT, "the shape %s is too large; the limit is 2^40 elements",
                             shape_text(rank, dims).text);
    }
    *out = empty ? 0 : count;
    return OXP_OK;
}

size_t shape_span(const oxp_tensor *t, int from, int to)
{
    size_t span = 1;
    for (int axis = from; axis < to; axis++)
        span *= (size_t)t->dims[axis];
    return span;
}

bool shape_equal(const oxp_tensor *a, const oxp_tensor *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

oxp_status tensor_view(oxp_tensor **out, block *owner, const void *data, dtype type,
                       tensor_form form, int rank, const int64_t *dims)
{
    size_t count;
    OXP_TRY(shape_count(&count, rank, dims));
    oxp_tensor *t = calloc(1, sizeof *t + (size_t)rank * sizeof *dims);
    if (!t)
        return error_memory();
    t->type = type;
    t->form = type == DT_STRING ? FORM_WIDE : form;
    t->rank = rank;
    t->count = count;
    t->data = (void *)data;
    t->owner = block_ref(owner);
    atomic_init(&t->references, 1);
    if (rank)
        memcpy(t->dims, dims, (size_t)rank * sizeof *dims);
    *out = t;
    return OXP_OK;
}

size_t tensor_bytes(const oxp_tensor *t)
{
    if (t->kind != KIND_TENSOR)
        return t->count * sizeof *t->items;
    return t->form == FORM_WIDE ? t->count * dtype_wide_size(t->type)
                                : dtype_stored_size(t->type, t->count);
}

/* Takes `t`, which has no memory yet. */
static oxp_status give_memory(oxp_tensor **out, block_cache *cache, oxp_tensor *t)
{
    oxp_status status = block_new(&t->owner, cache, tensor_bytes(t));
    if (status) {
        free(t);
        return status;
    }
    t->data = t->owner->data;
    *out = t;
    return OXP_OK;
}

oxp_status tensor_new(oxp_tensor **out, block_cache *cache, dtype type, tensor_form form, int rank,
                      const int64_t *dims)
{
    oxp_tensor *t;
    OXP_TRY(tensor_view(&t, NULL, NULL, type, form, rank, dims));
    OXP_TRY(give_memory(out, cache, t));
    for (size_t i = 0; type == DT_STRING && i < t->count; i++)
        t->s[i] = str_of(NULL);
    return OXP_OK;
}

oxp_status tensor_reshaped(oxp_tensor **out, const oxp_tensor *t, int rank, const int64_t *dims)
{
    size_t count;
    OXP_TRY(shape_count(&count, rank, dims));
    if (t->kind != KIND_TENSOR || count != t->count)
        return error_new(OXP_E_INVALID, "the shape %s cannot become %s", SHAPE_OF(t),
                         shape_text(rank, dims).text);
    return tensor_view(out, t->owner, t->data, t->type, t->form, rank, dims);
}

oxp_status tensor_container(oxp_tensor **out, tensor_kind kind, dtype type,
                            const oxp_tensor *const *items, size_t count)
{
    oxp_tensor *t;
    OXP_TRY(tensor_view(&t, NULL, NULL, type, FORM_WIDE, 0, NULL));
    t->kind = kind;
    t->count = count;
    OXP_TRY(give_memory(out, NULL, t));
    for (size_t i = 0; i < count; i++)
        t->items[i] = tensor_ref(items[i]);
    return OXP_OK;
}

oxp_status tensor_own_strings(oxp_tensor *t)
{
    if (t->kind != KIND_TENSOR || t->type != DT_STRING)
        return OXP_OK;
    size_t size = tensor_bytes(t);
    for (size_t i = 0; i < t->count; i++)
        size += t->s[i].size + 1;
    block *owner;
    OXP_TRY(block_new(&owner, NULL, size));
    str *strings = owner->data;
    char *next = (char *)(strings + t->count);
    for (size_t i = 0; i < t->count; i++) {
        strings[i] = (str){next, t->s[i].size};
        if (t->s[i].size)
            memcpy(next, t->s[i].data, t->s[i].size);
        next += t->s[i].size;
        *next++ = '\0';
    }
    block_unref(t->owner);
    t->owner = owner;
    t->s = strings;
    return OXP_OK;
}

oxp_tensor *tensor_ref(const oxp_tensor *t)
{
    oxp_tensor *shared = (oxp_tensor *)t;
    if (shared)
        atomic_fetch_add_explicit(&shared->references, 1, memory_order_relaxed);
    return shared;
}

void tensor_unref(oxp_tensor *t)
{
    if (!t || atomic_fetch_sub_explicit(&t->references, 1, memory_order_acq_rel) != 1)
        return;
    for (size_t i = 0; t->kind != KIND_TENSOR && i < t->count; i++)
        tensor_unref(t->items[i]);
    block_unref(t->owner);
    free(t);
}
