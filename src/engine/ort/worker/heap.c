#include "engine/ort/worker/heap.h"
#include "os/mapping.h"
#include "os/memory.h"
#include <stdlib.h>
#include <string.h>

#define ALIGNMENT 64
#define SEGMENT_SIZE ((uint64_t)64 << 20)

/* In the ALIGNMENT bytes before a block. */
typedef struct block_header {
    uint64_t start; /* its own place in the file, which tells it from a block's elements */
    uint64_t size;  /* with the header */
    size_t holders;
} block_header;

static uint64_t round_up(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static bool insert_gap(shared_heap *heap, size_t at, heap_gap gap)
{
    oxp_status status = VEC_PUSH(&heap->memory, &heap->gaps, gap);
    if (status) {
        oxp_error_free(status);
        return false;
    }
    heap_gap *gaps = heap->gaps.items;
    memmove(gaps + at + 1, gaps + at, (heap->gaps.count - 1 - at) * sizeof *gaps);
    gaps[at] = gap;
    return true;
}

static void remove_gap(shared_heap *heap, size_t at)
{
    heap_gap *gaps = heap->gaps.items;
    memmove(gaps + at, gaps + at + 1, (--heap->gaps.count - at) * sizeof *gaps);
}

static bool add_segment(shared_heap *heap, uint64_t least)
{
    size_t count = heap->segments.count;
    const heap_segment *last = count ? &heap->segments.items[count - 1] : NULL;
    heap_segment segment = {.start = last ? last->start + last->size : 0,
                            .size = round_up(least, SEGMENT_SIZE)};
    if (!os_resize(heap->file, segment.start + segment.size))
        return false;
    segment.memory = os_map(heap->file, segment.start, segment.size, OS_MAP_SHARED_WRITABLE);
    if (!segment.memory)
        return false;
    oxp_status status = VEC_PUSH(&heap->memory, &heap->segments, segment);
    if (!status)
        return insert_gap(heap, heap->gaps.count, (heap_gap){count, segment.start, segment.size});
    oxp_error_free(status);
    os_unmap(segment.memory, segment.size);
    return false;
}

/* The first gap that fits, since the start of the file has been touched already. */
static void *take_shared(shared_heap *heap, uint64_t size)
{
    size_t at = 0;
    while (at < heap->gaps.count && heap->gaps.items[at].size < size)
        at++;
    if (at == heap->gaps.count && !add_segment(heap, size))
        return NULL;
    heap_gap *gap = &heap->gaps.items[at];
    const heap_segment *segment = &heap->segments.items[gap->segment];
    char *memory = segment->memory + (gap->start - segment->start);
    *(block_header *)memory = (block_header){gap->start, size, 1};
    gap->start += size;
    gap->size -= size;
    if (gap->size == 0)
        remove_gap(heap, at);
    return memory + ALIGNMENT;
}

static void *take_private(shared_heap *heap, size_t size)
{
    void *memory = os_allocate_aligned(ALIGNMENT, size);
    if (!memory)
        return NULL;
    heap->private_bytes += os_allocated_size(memory);
    return memory;
}

void *heap_alloc(shared_heap *heap, size_t size)
{
    if (!memory_has_room(size))
        return NULL;
    /* Some kernels read a vector past the end, and count on their allocator for the room. */
    size_t padded = round_up(size, ALIGNMENT) + ALIGNMENT;
    void *memory = NULL;
    if (heap->sharing && size >= SMALLEST_SHARED) {
        os_lock(&heap->lock);
        memory = take_shared(heap, padded + ALIGNMENT);
        os_unlock(&heap->lock);
    }
    return memory ? memory : take_private(heap, padded);
}

/* The header of the block that starts at `memory`, or NULL. */
static block_header *find_block(size_t *segment_index, const shared_heap *heap, const void *memory)
{
    for (size_t i = 0; i < heap->segments.count; i++) {
        const heap_segment *segment = &heap->segments.items[i];
        uintptr_t at = (uintptr_t)memory - ALIGNMENT - (uintptr_t)segment->memory;
        if (at >= segment->size || at % ALIGNMENT != 0)
            continue;
        block_header *header = (block_header *)(segment->memory + at);
        *segment_index = i;
        return header->start == segment->start + at ? header : NULL;
    }
    return NULL;
}

static bool touches(const heap_gap *first, const heap_gap *second)
{
    return first->segment == second->segment && first->start + first->size == second->start;
}

static void open_gap(shared_heap *heap, heap_gap gap)
{
    heap_gap *gaps = heap->gaps.items;
    size_t at = 0;
    for (size_t end = heap->gaps.count; at < end;) {
        size_t middle = at + (end - at) / 2;
        if (gaps[middle].start < gap.start)
            at = middle + 1;
        else
            end = middle;
    }
    if (at < heap->gaps.count && touches(&gap, &gaps[at])) {
        gap.size += gaps[at].size;
        remove_gap(heap, at);
    }
    if (at > 0 && touches(&gaps[at - 1], &gap))
        gaps[at - 1].size += gap.size;
    else
        (void)insert_gap(heap, at, gap); /* which failing, the bytes only go unused */
}

void heap_free(shared_heap *heap, void *memory)
{
    size_t segment;
    os_lock(&heap->lock);
    block_header *header = find_block(&segment, heap, memory);
    if (header && --header->holders == 0) {
        open_gap(heap, (heap_gap){segment, header->start, header->size});
        header->start = UINT64_MAX;
    }
    os_unlock(&heap->lock);
    if (header)
        return;
    heap->private_bytes -= os_allocated_size(memory);
    free(memory);
}

bool heap_lend(shared_place *out, shared_heap *heap, const void *memory)
{
    size_t index;
    os_lock(&heap->lock);
    block_header *header = find_block(&index, heap, memory);
    if (header) {
        const heap_segment *segment = &heap->segments.items[index];
        header->holders++;
        *out = (shared_place){IN_HEAP, header->start + ALIGNMENT, segment->start, segment->size};
    }
    os_unlock(&heap->lock);
    return header != NULL;
}

void *heap_at(shared_heap *heap, uint64_t offset, size_t size)
{
    void *memory = NULL;
    os_lock(&heap->lock);
    for (size_t i = 0; i < heap->segments.count && !memory; i++) {
        const heap_segment *segment = &heap->segments.items[i];
        uint64_t at = offset - segment->start;
        if (at < segment->size && size <= segment->size - at)
            memory = segment->memory + at;
    }
    os_unlock(&heap->lock);
    return memory;
}

void heap_take_back(shared_heap *heap, uint64_t offset)
{
    heap_free(heap, heap_at(heap, offset, 0));
}
