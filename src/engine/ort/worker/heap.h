/* The runtime's memory. What it allocates during a run lies in a file that the library maps too, so
 * results cross without a copy, and pages are used again once the library is done with them. */
#ifndef OXP_ENGINE_ORT_WORKER_HEAP_H
#define OXP_ENGINE_ORT_WORKER_HEAP_H

#include "base/file_heap.h"
#include "engine/remote/protocol.h"

/* The optimiser copies each weight a few times. Freed memory up to this size is kept for the next
 * copy, since fresh pages cost more than the copying. */
#define KEPT_MEMORY (64 << 20)

typedef struct shared_heap {
    file_heap shared;
    atomic_size_t private_bytes; /* in use outside the file */
} shared_heap;

/* Whether what this thread allocates lies in the file. Off while it makes a session, whose weights
 * never cross, so that only a disk is worth it. */
void heap_share(bool on);

/* Aligned to 64 bytes. Both may be called from any thread. */
void *heap_alloc(shared_heap *heap, size_t size);
void heap_free(shared_heap *heap, void *memory);

/* If `memory` came from the shared file, keeps it until heap_take_back, and tells where it is. */
bool heap_lend(shared_place *out, shared_heap *heap, const void *memory);
void heap_take_back(shared_heap *heap, uint64_t offset);

#endif
