#include "engine/remote/shared_memory.h"
#include "base/checked.h"
#include "base/spill.h"
#include "os/mapping.h"
#include <stdlib.h>

#define ALIGNMENT 64
#define KEPT_OUTBOX ((uint64_t)64 << 20) /* pages past this are given back after each request */
#define NARROWED_AT_ONCE 4096            /* elements; whole bytes for every packed type */

typedef struct mapped_segment {
    char *memory;
    uint64_t start, size;
} mapped_segment;

/* A result in the heap. The worker does not reuse its bytes until it is returned. */
typedef struct loan {
    shared_memory *shared;
    uint64_t offset;
    struct loan *next;
} loan;

struct shared_memory {
    atomic_size_t references;
    _Atomic(loan *) returned;
    os_file outbox, heap;
    uint64_t outbox_used, outbox_size;
    VEC(mapped_segment) segments;
    arena memory;
};

oxp_status shared_memory_new(shared_memory **out)
{
    shared_memory *shared = *out = calloc(1, sizeof *shared);
    if (!shared)
        return error_memory();
    shared->references = 1;
    shared->outbox =
        spill_keeps_budget() ? spill_another_file() : os_memory_file("onnxprobe-inputs");
    shared->heap =
        spill_keeps_budget() ? spill_another_file() : os_memory_file("onnxprobe-results");
    if (shared->outbox >= 0 && shared->heap >= 0)
        return OXP_OK;
    oxp_status status = error_errno("cannot make shared memory for the runtime");
    shared_memory_free(shared);
    *out = NULL;
    return status;
}

/* `request` may be NULL. */
static void report_returned(shared_memory *shared, buffer *request)
{
    for (loan *next, *at = atomic_exchange(&shared->returned, NULL); at; at = next) {
        if (request)
            wire_put_int(request, REQUEST_RETURNED, (int64_t)at->offset);
        next = at->next;
        free(at);
    }
}

static void drop_reference(shared_memory *shared)
{
    if (atomic_fetch_sub(&shared->references, 1) != 1)
        return;
    report_returned(shared, NULL);
    for (size_t i = 0; i < shared->segments.count; i++)
        os_unmap(shared->segments.items[i].memory, shared->segments.items[i].size);
    arena_free(&shared->memory);
    free(shared);
}

void shared_memory_free(shared_memory *shared)
{
    if (!shared)
        return;
    os_close(shared->outbox);
    os_close(shared->heap);
    drop_reference(shared);
}

os_file shared_memory_outbox(const shared_memory *shared)
{
    return shared->outbox;
}

os_file shared_memory_heap(const shared_memory *shared)
{
    return shared->heap;
}

static void return_loan(block *result)
{
    loan *returned = result->context;
    shared_memory *shared = returned->shared;
    returned->next = atomic_load(&shared->returned);
    while (!atomic_compare_exchange_weak(&shared->returned, &returned->next, returned))
        continue;
    drop_reference(shared);
}

oxp_status shared_memory_post(shared_memory *shared, str bytes)
{
    if (!os_write_at(shared->outbox, bytes.data, bytes.size, shared->outbox_used))
        return error_errno("cannot pass data to the runtime");
    shared->outbox_used += bytes.size;
    return OXP_OK;
}

static oxp_status post_narrowed(shared_memory *shared, const oxp_tensor *t)
{
    char stored[NARROWED_AT_ONCE * 16] = {0};
    for (size_t first = 0; first < t->count; first += NARROWED_AT_ONCE) {
        size_t count = MIN(t->count - first, NARROWED_AT_ONCE);
        const char *wide = (const char *)t->data + first * dtype_wide_size(t->type);
        dtype_narrow(stored, t->type, wide, 0, count);
        OXP_TRY(shared_memory_post(shared, (str){stored, dtype_stored_size(t->type, count)}));
    }
    return OXP_OK;
}

static oxp_status place_tensor(shared_place *out, void *context, const oxp_tensor *t)
{
    shared_memory *shared = context;
    const loan *lent = t->owner && t->owner->release == return_loan ? t->owner->context : NULL;
    if (lent && lent->shared == shared && t->form == FORM_STORED && t->data == t->owner->data) {
        *out = (shared_place){IN_HEAP, lent->offset};
        return OXP_OK;
    }
    shared->outbox_used = round_up(shared->outbox_used, ALIGNMENT);
    *out = (shared_place){IN_OUTBOX, shared->outbox_used};
    if (t->form == FORM_WIDE)
        return post_narrowed(shared, t);
    return shared_memory_post(shared, (str){t->data, tensor_bytes(t)});
}

oxp_status shared_memory_put(shared_memory *shared, buffer *request, uint32_t number,
                             const oxp_tensor *tensor)
{
    return protocol_put_value(request, number, tensor, place_tensor, shared);
}

oxp_status shared_memory_seal(shared_memory *shared, buffer *request)
{
    /* With room at the end, for kernels that read a vector too far. */
    uint64_t needed = shared->outbox_used + ALIGNMENT;
    if (needed > shared->outbox_size) {
        if (!os_resize(shared->outbox, needed))
            return error_errno("cannot pass data to the runtime");
        shared->outbox_size = needed;
    }
    wire_put_int(request, REQUEST_OUTBOX_SIZE, (int64_t)shared->outbox_size);
    report_returned(shared, request);
    return buffer_status(request);
}

void shared_memory_rewind(shared_memory *shared)
{
    if (shared->outbox_used > KEPT_OUTBOX)
        os_discard(shared->outbox, KEPT_OUTBOX, shared->outbox_used - KEPT_OUTBOX);
    shared->outbox_used = 0;
}

static oxp_status find_segment(mapped_segment *out, shared_memory *shared,
                               const shared_place *place)
{
    for (size_t i = 0; i < shared->segments.count; i++) {
        *out = shared->segments.items[i];
        if (out->start == place->segment_start)
            return OXP_OK;
    }
    uint64_t heap_size = os_file_facts(shared->heap).size;
    *out = (mapped_segment){NULL, place->segment_start, place->segment_size};
    if (out->size <= heap_size && out->start <= heap_size - out->size)
        out->memory = os_map(shared->heap, out->start, out->size, OS_MAP_SHARED);
    if (!out->memory)
        return error_memory();
    oxp_status status = VEC_PUSH(&shared->memory, &shared->segments, *out);
    if (status)
        os_unmap(out->memory, out->size);
    return status;
}

static oxp_status borrow(block **out, void *context, const shared_place *place, size_t size)
{
    shared_memory *shared = context;
    mapped_segment segment;
    OXP_TRY(find_segment(&segment, shared, place));
    uint64_t at = place->offset - segment.start;
    if (place->region != IN_HEAP || at > segment.size || size > segment.size - at)
        return error_new(OXP_E_RUNTIME, "a result of the runtime is longer than its memory");
    loan *lent = malloc(sizeof *lent);
    if (!lent)
        return error_memory();
    *lent = (loan){shared, place->offset};
    oxp_status status = block_wrap(out, segment.memory + at, size, return_loan, lent);
    if (status)
        free(lent);
    else
        atomic_fetch_add(&shared->references, 1);
    return status;
}

oxp_status shared_memory_get(oxp_tensor **out, shared_memory *shared, str message)
{
    return protocol_read_value(out, message, borrow, shared);
}
