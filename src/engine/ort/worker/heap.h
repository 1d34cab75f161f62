/* The runtime's memory. What it allocates during a run lies in a file that the library maps too, so
 * results cross without a copy, and pages are used again once the library is done with them. */
#ifndef OXP_ENGINE_ORT_WORKER_HEAP_H
#define OXP_ENGINE_ORT_WORKER_HEAP_H

#include "engine/remote/protocol.h"
#include "os/file.h"
#include "os/thread.h"

typedef struct heap_segment {
    char *memory;
    uint64_t start, size; /* in the file */
} heap_segment;

typedef struct heap_gap {
    size_t segment;
    uint64_t start, size;
} heap_gap;

typedef struct shared_heap {
    os_file file;
    bool sharing;                /* off while sessions are made: their weights never cross */
    atomic_size_t private_bytes; /* in use outside the file */
    os_mutex lock;
    VEC(heap_segment) segments;
    VEC(heap_gap) gaps; /* in the order of the file */
    arena memory;
} shared_heap;

/* Aligned to 64 bytes. Both may be called from any thread. */
void *heap_alloc(shared_heap *heap, size_t size);
void heap_free(shared_heap *heap, void *memory);

/* If `memory` came from the shared file, keeps it until heap_take_back, and tells where it is. */
bool heap_lend(shared_place *out, shared_heap *heap, const void *memory);
void heap_take_back(shared_heap *heap, uint64_t offset);
/* NULL when the file has no such bytes. */
void *heap_at(shared_heap *heap, uint64_t offset, size_t size);

#endif
