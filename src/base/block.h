/* Shared, counted memory: heap, a mapped file, or someone else's with a release callback. */
#ifndef OXP_BASE_BLOCK_H
#define OXP_BASE_BLOCK_H

#include "base/error.h"
#include <stdatomic.h>

typedef struct block {
    void *data;
    size_t size;
    const char *path; /* of a mapped file, with symbolic links resolved; else NULL */
    atomic_size_t references;
    void (*release)(struct block *self); /* frees what `data` and `context` hold */
    void *context;
} block;

/* Keeps large blocks for reuse, because touching fresh pages costs more than most operators.
 * Thread-safe. Blocks may outlive it. */
typedef struct block_cache block_cache;
OXP_CHECKED oxp_status block_cache_new(block_cache **out);
void block_cache_free(block_cache *cache);

/* Not zeroed, aligned to 64 bytes. `cache` may be NULL. */
OXP_CHECKED oxp_status block_new(block **out, block_cache *cache, size_t size);
/* `release` may be NULL. On failure it is not called. */
OXP_CHECKED oxp_status block_wrap(block **out, void *data, size_t size, void (*release)(block *),
                                  void *context);
/* Maps a file read-only; a pipe is read to its end instead. The error names `path`. */
OXP_CHECKED oxp_status block_map_file(block **out, const char *path);
/* Lets the system drop this part of a mapped file from memory. Does nothing for other blocks. */
void block_evict(const block *b, const void *data, size_t size);

block *block_ref(block *b); /* both accept NULL */
void block_unref(block *b);

#endif
