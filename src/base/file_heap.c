#include "base/file_heap.h"

#include "base/checked.h"
#include "os/mapping.h"
#include "os/memory.h"
#include <errno.h>
#include <string.h>

#define ALIGNMENT FILE_HEAP_ALIGNMENT
#define SEGMENT_SIZE ((uint64_t)64 << 20)

/* In the ALIGNMENT bytes before a block. */
typedef struct block_header {
    uint64_t start; /* its own place in the file, which tells it from a block's elements */
    uint64_t size;  /* with the header */
    size_t holders;
} block_header;

static bool insert_gap(file_heap *heap, size_t at, heap_gap gap)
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

static void remove_gap(file_heap *heap, size_t at)
{
    heap_gap *gaps = heap->gaps.items;
    memmove(gaps + at, gaps + at + 1, (--heap->gaps.count - at) * sizeof *gaps);
}

static bool add_segment(file_heap *heap, uint64_t least)
{
    size_t count = heap->segments.count;
    const heap_segment *last = count ? &heap->segments.items[count - 1] : NULL;
    heap_segment segment = {.start = last ? last->start + last->size : 0,
                            .size = round_up(least, SEGMENT_SIZE)};
    if (!(heap->on_disk ? os_reserve(heap->file, segment.start, segment.size)
                        : os_resize(heap->file, segment.start + segment.size)))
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

/* Small pages would each cost a fault in every process that maps the file. A heap that stays within
 * its first huge page is cheaper without. */
static void grow_by_huge_pages(file_heap *heap, const heap_segment *segment, uint64_t end)
{
    uint64_t start = MAX(MAX(heap->huge_until, segment->start), OS_HUGE_PAGE);
    end = round_up(end, OS_HUGE_PAGE);
    if (heap->on_disk || start >= end)
        return;
    bool made = os_make_huge(segment->memory + (start - segment->start), end - start);
    heap->huge_until = made ? end : UINT64_MAX;
}

/* The first gap that fits, since the start of the file has been touched already. */
static void *take_from_gap(file_heap *heap, uint64_t size)
{
    size_t at = 0;
    while (at < heap->gaps.count && heap->gaps.items[at].size < size)
        at++;
    if (at == heap->gaps.count && !add_segment(heap, size))
        return NULL;
    heap_gap *gap = &heap->gaps.items[at];
    const heap_segment *segment = &heap->segments.items[gap->segment];
    char *memory = segment->memory + (gap->start - segment->start);
    grow_by_huge_pages(heap, segment, gap->start + size);
    *(block_header *)memory = (block_header){gap->start, size, 1};
    gap->start += size;
    gap->size -= size;
    if (gap->size == 0)
        remove_gap(heap, at);
    return memory + ALIGNMENT;
}

void *file_heap_take(file_heap *heap, size_t size)
{
    errno = EFBIG;
    if (size > SIZE_MAX / 4)
        return NULL;
    os_lock(&heap->lock);
    void *memory = take_from_gap(heap, round_up(size, ALIGNMENT) + ALIGNMENT);
    os_unlock(&heap->lock);
    return memory;
}

/* The header of the block that starts at `memory`, or NULL. */
static block_header *find_block(size_t *segment_index, const file_heap *heap, const void *memory)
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

static void open_gap(file_heap *heap, heap_gap gap)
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

bool file_heap_release(file_heap *heap, const void *memory)
{
    size_t segment;
    os_lock(&heap->lock);
    block_header *header = find_block(&segment, heap, memory);
    if (header && --header->holders == 0) {
        open_gap(heap, (heap_gap){segment, header->start, header->size});
        header->start = UINT64_MAX;
    }
    os_unlock(&heap->lock);
    return header != NULL;
}

bool file_heap_hold(heap_segment *lies_in, file_heap *heap, const void *memory)
{
    size_t segment;
    os_lock(&heap->lock);
    block_header *header = find_block(&segment, heap, memory);
    if (header) {
        header->holders++;
        *lies_in = heap->segments.items[segment];
    }
    os_unlock(&heap->lock);
    return header != NULL;
}

void *file_heap_at(file_heap *heap, uint64_t offset, size_t size)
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

void file_heap_free(file_heap *heap)
{
    for (size_t i = 0; i < heap->segments.count; i++)
        os_unmap(heap->segments.items[i].memory, heap->segments.items[i].size);
    os_close(heap->file);
    arena_free(&heap->memory);
}
