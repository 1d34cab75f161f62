#include "engine/ort/worker/heap.h"
#include "os/memory.h"
#include <stdlib.h>

static _Thread_local bool sharing;

void heap_share(bool on)
{
    sharing = on;
}

static void *take_private(shared_heap *heap, size_t size)
{
    void *memory = os_allocate_aligned(FILE_HEAP_ALIGNMENT, size);
    if (!memory)
        return NULL;
    heap->private_bytes += os_allocated_size(memory);
    return memory;
}

void *heap_alloc(shared_heap *heap, size_t size)
{
    /* Some kernels read a vector past the end, and count on their allocator for the room. */
    size_t padded = size + 2 * (size_t)FILE_HEAP_ALIGNMENT;
    if (padded < size || (!heap->shared.on_disk && !memory_has_room(size)))
        return NULL;
    if (heap->shared.on_disk && size >= SMALLEST_SHARED)
        return file_heap_take(&heap->shared, padded);
    void *memory =
        sharing && size >= SMALLEST_SHARED ? file_heap_take(&heap->shared, padded) : NULL;
    return memory ? memory : take_private(heap, padded);
}

void heap_free(shared_heap *heap, void *memory)
{
    if (file_heap_release(&heap->shared, memory))
        return;
    heap->private_bytes -= os_allocated_size(memory);
    free(memory);
}

bool heap_lend(shared_place *out, shared_heap *heap, const void *memory)
{
    heap_segment segment;
    if (!file_heap_hold(&segment, &heap->shared, memory))
        return false;
    uint64_t at = (uint64_t)((const char *)memory - segment.memory);
    *out = (shared_place){IN_HEAP, segment.start + at, segment.start, segment.size};
    return true;
}

void heap_take_back(shared_heap *heap, uint64_t offset)
{
    heap_free(heap, file_heap_at(&heap->shared, offset, 0));
}
