#include "base/spill.h"

#include "base/checked.h"
#include "base/evictor.h"
#include "base/file_heap.h"
#include "os/memory.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Of the budget, for the mapped files of this process and for those of a worker. A third may go to
 * the weights that the runtime maps itself, and the rest is for code, graphs and late evictions. */
enum {
    OWN_PART = 4,
    WORKER_PART = 8,
    SMALLEST_SPILLED = 32 << 10,
    /* Without a budget. Files cost time, so they are left to tensors of 16 million elements, and
     * most operators work on two. */
    HUGE_BLOCK = 128 << 20,
    HUGE_BLOCKS_IN_MEMORY = 2,
};

struct spill {
    atomic_size_t references; /* the job, and the blocks */
    size_t budget;
    size_t largest;          /* of the huge blocks so far */
    atomic_size_t in_memory; /* their bytes */
    const char *folder;      /* NULL until a file is needed */
    char obstacle[512];
    file_heap heap;
    evictor evictor;
};

static _Thread_local spill *current;

static void drop_reference(spill *s)
{
    if (atomic_fetch_sub(&s->references, 1) != 1)
        return;
    file_heap_free(&s->heap);
    free(s);
}

static void open_file(spill *s)
{
    /* Not /tmp, which many systems hold in memory. */
    const char *folder = getenv("TMPDIR");
    s->folder = folder && *folder ? folder : "/var/tmp";
    os_file file = os_create_scratch(s->folder);
    if (file < 0) {
        snprintf(s->obstacle, sizeof s->obstacle, "no file can be made in %s (%s)", s->folder,
                 strerror(errno));
    } else if (os_lies_in_memory(file)) {
        snprintf(s->obstacle, sizeof s->obstacle, "%s lies in memory itself", s->folder);
        os_close(file);
    } else {
        s->heap.file = file;
    }
}

oxp_status spill_begin(spill **out, size_t budget)
{
    *out = NULL;
    if (current)
        return OXP_OK;
    spill *s = current = *out = calloc(1, sizeof *s);
    if (!s)
        return error_memory();
    s->references = 1;
    s->budget = budget;
    s->heap = (file_heap){-1, .on_disk = true};
    if (!budget)
        return OXP_OK;
    open_file(s);
    return evictor_start(&s->evictor, budget / OWN_PART);
}

void spill_end(spill *s)
{
    if (!s)
        return;
    current = NULL;
    evictor_stop(&s->evictor);
    drop_reference(s);
}

bool spill_keeps_budget(void)
{
    return current && current->budget && current->heap.file >= 0;
}

const char *spill_obstacle(void)
{
    return current && current->budget && current->heap.file < 0 ? current->obstacle : NULL;
}

void spill_before_jump(void)
{
    if (current && current->evictor.allowance)
        evictor_look(&current->evictor);
}

bool spill_wants(size_t size)
{
    return size >= SMALLEST_SPILLED && current && (size >= HUGE_BLOCK || spill_keeps_budget());
}

static void release_to_file(block *b)
{
    spill *s = b->context;
    file_heap_release(&s->heap, b->data);
    drop_reference(s);
}

static oxp_status block_in_file(block **out, spill *s, void *data, size_t size)
{
    oxp_status status = block_wrap(out, data, size, release_to_file, s);
    if (status)
        file_heap_release(&s->heap, data);
    else
        s->references++;
    return status;
}

typedef struct counted_block {
    block base;
    block *memory;
} counted_block;

static void release_counted(block *b)
{
    spill *s = b->context;
    s->in_memory -= b->size;
    block_unref(((counted_block *)b)->memory);
    drop_reference(s);
}

static oxp_status block_counted(block **out, spill *s, block_cache *cache, size_t size)
{
    counted_block *b = malloc(sizeof *b);
    oxp_status status = b ? block_in_memory(&b->memory, cache, size) : error_memory();
    if (status) {
        free(b);
        return status;
    }
    b->base = (block){b->memory->data, size, NULL, 1, release_counted, s};
    s->in_memory += size;
    s->references++;
    *out = &b->base;
    return OXP_OK;
}

static oxp_status block_without_budget(block **out, spill *s, block_cache *cache, size_t size)
{
    size_t largest = MAX(s->largest, size);
    bool crowded = (s->in_memory + size - 1) / HUGE_BLOCKS_IN_MEMORY >= largest;
    if (crowded && !s->folder)
        open_file(s);
    if (crowded && s->heap.file >= 0 && !s->evictor.allowance)
        OXP_TRY(evictor_start(&s->evictor, largest / 2));
    void *data = crowded && s->heap.file >= 0 ? file_heap_take(&s->heap, size) : NULL;
    OXP_TRY(data ? block_in_file(out, s, data, size) : block_counted(out, s, cache, size));
    s->largest = largest;
    return OXP_OK;
}

oxp_status spill_block(block **out, block_cache *cache, size_t size)
{
    if (!spill_keeps_budget())
        return block_without_budget(out, current, cache, size);
    if (size >= OS_HUGE_PAGE)
        evictor_look(&current->evictor);
    void *data = file_heap_take(&current->heap, size);
    return data ? block_in_file(out, current, data, size)
                : error_new(OXP_E_MEMORY,
                            "--max-memory keeps tensors in %s, which cannot take %zu more bytes "
                            "(%s); set TMPDIR to a folder with more room",
                            current->folder, size, strerror(errno));
}

os_file spill_another_file(void)
{
    return os_create_scratch(current->folder);
}

size_t spill_worker_allowance(void)
{
    return current->budget / WORKER_PART + 1;
}
