#include "base/block.h"

#include "base/checked.h"
#include "base/spill.h"
#include "os/memory.h"
#include "os/thread.h"
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 64,
    SMALLEST_CACHED = 32 << 10,
    CACHE_SLOTS = 64,
    /* Idle memory past this is given back before more is asked for. */
    IDLE_BYTES = 48 << 20,
};

typedef struct large_block {
    block base;
    size_t capacity;
} large_block;

struct block_cache {
    os_mutex lock;
    size_t users; /* its owner, and the blocks that are out */
    bool closed;
    size_t idle_count;
    size_t idle_bytes;
    struct {
        void *data;
        size_t capacity;
    } idle[CACHE_SLOTS]; /* oldest first */
};

oxp_status block_cache_new(block_cache **out)
{
    block_cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return error_memory();
    cache->users = 1;
    *out = cache;
    return OXP_OK;
}

static void *take_idle(block_cache *cache, size_t at)
{
    void *data = cache->idle[at].data;
    cache->idle_bytes -= cache->idle[at].capacity;
    cache->idle_count--;
    cache->idle[at].data = NULL;
    for (size_t i = at; i < cache->idle_count; i++)
        cache->idle[i] = cache->idle[i + 1];
    return data;
}

/* Call with the lock held; releases it. */
static void leave_cache(block_cache *cache)
{
    bool last = --cache->users == 0;
    os_unlock(&cache->lock);
    if (last) {
        free(cache);
    }
}

void block_cache_free(block_cache *cache)
{
    if (!cache)
        return;
    os_lock(&cache->lock);
    cache->closed = true;
    while (cache->idle_count)
        free(take_idle(cache, cache->idle_count - 1));
    leave_cache(cache);
}

static void return_to_cache(block *self)
{
    block_cache *cache = self->context;
    os_lock(&cache->lock);
    if (cache->closed || !self->data) {
        free(self->data);
    } else {
        if (cache->idle_count == CACHE_SLOTS)
            free(take_idle(cache, 0));
        cache->idle[cache->idle_count].data = self->data;
        cache->idle[cache->idle_count++].capacity = ((large_block *)self)->capacity;
        cache->idle_bytes += ((large_block *)self)->capacity;
    }
    leave_cache(cache);
}

/* Takes the tightest idle block that fits, if there is one. */
static void join_cache(large_block *b, block_cache *cache)
{
    size_t size = b->base.size, best = CACHE_SLOTS;
    os_lock(&cache->lock);
    cache->users++;
    for (size_t i = 0; i < cache->idle_count; i++) {
        size_t capacity = cache->idle[i].capacity;
        if (capacity >= size && capacity / 8 <= size &&
            (best == CACHE_SLOTS || capacity <= cache->idle[best].capacity))
            best = i;
    }
    if (best < CACHE_SLOTS) {
        b->capacity = cache->idle[best].capacity;
        b->base.data = take_idle(cache, best);
    } else {
        while (cache->idle_bytes > IDLE_BYTES)
            free(take_idle(cache, 0));
    }
    os_unlock(&cache->lock);
    b->base.release = return_to_cache;
    b->base.context = cache;
}

static void free_data(block *self)
{
    free(self->data);
}

static void allocate(large_block *b)
{
    bool huge = b->base.size >= OS_HUGE_PAGE / 2;
    b->capacity = huge ? round_up(b->base.size, OS_HUGE_PAGE) : b->base.size;
    if (memory_has_room(b->capacity))
        b->base.data = os_allocate_aligned(huge ? OS_HUGE_PAGE : ALIGNMENT, MAX(b->capacity, 1));
}

oxp_status block_new(block **out, block_cache *cache, size_t size)
{
    return spill_wants(size) ? spill_block(out, cache, size) : block_in_memory(out, cache, size);
}

oxp_status block_in_memory(block **out, block_cache *cache, size_t size)
{
    large_block *b = size < SIZE_MAX / 4 ? calloc(1, sizeof *b) : NULL;
    if (!b)
        return error_memory();
    b->base.size = size;
    b->base.release = free_data;
    atomic_init(&b->base.references, 1);
    if (cache && size >= SMALLEST_CACHED)
        join_cache(b, cache);
    if (!b->base.data)
        allocate(b);
    if (!b->base.data) {
        block_unref(&b->base);
        return error_new(OXP_E_MEMORY, "out of memory: %zu bytes were needed at once", size);
    }
    *out = &b->base;
    return OXP_OK;
}

/* The first ALIGNMENT bytes tell which block it is, if any. */
void *bulk_new(size_t count, size_t size)
{
    size_t bytes;
    if (!checked_size(&bytes, count, size) || bytes > SIZE_MAX / 4)
        return NULL;
    block *b = NULL;
    char *memory = NULL;
    if (!spill_wants(bytes)) {
        memory = memory_has_room(bytes) ? calloc(1, ALIGNMENT + bytes) : NULL;
    } else {
        oxp_error_free(spill_block(&b, NULL, ALIGNMENT + bytes));
        memory = b ? memset(b->data, 0, b->size) : NULL;
    }
    if (!memory)
        return NULL;
    *(block **)memory = b;
    return memory + ALIGNMENT;
}

void bulk_free(void *array)
{
    block **start = array ? (block **)((char *)array - ALIGNMENT) : NULL;
    if (start && *start)
        block_unref(*start);
    else
        free((void *)start);
}

oxp_status block_wrap(block **out, void *data, size_t size, void (*release)(block *), void *context)
{
    block *b = calloc(1, sizeof *b);
    if (!b)
        return error_memory();
    b->data = data;
    b->size = size;
    b->release = release;
    b->context = context;
    atomic_init(&b->references, 1);
    *out = b;
    return OXP_OK;
}

block *block_ref(block *b)
{
    if (b)
        atomic_fetch_add_explicit(&b->references, 1, memory_order_relaxed);
    return b;
}

void block_unref(block *b)
{
    if (!b || atomic_fetch_sub_explicit(&b->references, 1, memory_order_acq_rel) != 1)
        return;
    if (b->release)
        b->release(b);
    free(b);
}
