#include "base/arena.h"

#include "base/buffer.h"
#include "base/checked.h"
#include "os/memory.h"
#include <stdlib.h>
#include <string.h>

#if defined(__SANITIZE_ADDRESS__)
#define ONE_CHUNK_EACH true
#elif defined(__has_feature)
#define ONE_CHUNK_EACH __has_feature(address_sanitizer)
#else
#define ONE_CHUNK_EACH false
#endif

enum {
    FIRST_CHUNK = 1024,
    LARGEST_CHUNK = 1 << 20,
};

struct arena_chunk {
    struct arena_chunk *next;
    size_t used;
    size_t size;
    _Alignas(16) char bytes[];
};

void *arena_alloc(arena *a, size_t count, size_t size)
{
    size_t bytes;
    if (!checked_size(&bytes, count, size) || bytes > SIZE_MAX / 4)
        return NULL;
    size_t padded = (bytes + 15) & ~(size_t)15;
    struct arena_chunk *head = a->chunks;
    if (!ONE_CHUNK_EACH && head && padded <= head->size - head->used) {
        head->used += padded;
        return head->bytes + head->used - padded;
    }

    /* Under AddressSanitizer each allocation stands alone, so that an overrun is seen. */
    size_t usual = head ? MIN(head->size * 2 + FIRST_CHUNK, LARGEST_CHUNK) : FIRST_CHUNK;
    bool alone = ONE_CHUNK_EACH || padded > usual / 2;
    size_t room = alone ? bytes : usual;
    struct arena_chunk *chunk = memory_has_room(room) ? calloc(1, sizeof *chunk + room) : NULL;
    if (!chunk)
        return NULL;
    chunk->size = room;
    chunk->used = alone ? room : padded;
    struct arena_chunk **link = alone && head ? &head->next : &a->chunks;
    chunk->next = *link;
    *link = chunk;
    return chunk->bytes;
}

void *arena_copy(arena *a, const void *bytes, size_t size)
{
    void *copy = size < SIZE_MAX ? arena_alloc(a, size + 1, 1) : NULL;
    if (copy && size)
        memcpy(copy, bytes, size);
    return copy;
}

char *arena_printf(arena *a, const char *format, ...)
{
    buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    char *copy = text.failed ? NULL : arena_copy(a, text.data, text.size);
    buffer_free(&text);
    return copy;
}

void arena_free(arena *a)
{
    struct arena_chunk *chunk = a->chunks;
    a->chunks = NULL;
    while (chunk) {
        struct arena_chunk *next = chunk->next;
        free(chunk);
        chunk = next;
    }
}

bool arena_grow(arena *a, void *items, size_t *capacity, size_t count, size_t item_size)
{
    if (count < *capacity)
        return true;
    size_t larger = count ? count * 2 : 2;
    void *moved = arena_alloc(a, larger, item_size);
    if (!moved)
        return false;
    void *old;
    memcpy(&old, items, sizeof old);
    if (old)
        memcpy(moved, old, count * item_size);
    memcpy(items, &moved, sizeof moved);
    *capacity = larger;
    return true;
}
