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

/* Not zeroed, aligned to 64 bytes. `cache` may be NULL. Only the first may spill (spill.h). */
OXP_CHECKED oxp_status block_new(block **out, block_cache *cache, size_t size);
OXP_CHECKED oxp_status block_in_memory(block **out, block_cache *cache, size_t size);
/* `release` may be NULL. On failure it is not called. */
OXP_CHECKED oxp_status block_wrap(block **out, void *data, size_t size, void (*release)(block *),
                                  void *context);
block *block_ref(block *b); /* both accept NULL */
void block_unref(block *b);

/* calloc and free for an array with an item for each element of a tensor, which may spill too. */
void *bulk_new(size_t count, size_t size);
void bulk_free(void *array);

/* block_file.c */

/* Maps a file read-only; a pipe is read to its end instead. The error names `path`. */
OXP_CHECKED oxp_status block_map_file(block **out, const char *path);
/* Lets the system drop this part of a mapped file from memory. Does nothing for other blocks. */
void block_evict(const block *b, const void *data, size_t size);
/* A mapping shows what its file holds now, so it must be asked whether that is still what was read.
 * These four accept any block, and NULL. */
OXP_CHECKED oxp_status block_require_unchanged(const block *b);
bool block_is_mapped(const block *b);
/* Whether `path` leads to the file that `b` was read from, as it was then. */
bool block_is_at(const block *b, const char *path);
const struct os_facts *block_file_facts(const block *b); /* as when it was read; else NULL */
/* Turns a mapping that no other thread uses into a copy at the same address. */
OXP_CHECKED oxp_status block_keep_content(block *b);

#endif
