/* A heap whose memory is a mapped file, which grows in segments. Any thread may call it. */
#ifndef OXP_BASE_FILE_HEAP_H
#define OXP_BASE_FILE_HEAP_H

#include "base/arena.h"
#include "os/file.h"
#include "os/thread.h"

#define FILE_HEAP_ALIGNMENT 64

typedef struct heap_segment {
    char *memory;
    uint64_t start, size; /* in the file */
} heap_segment;

typedef struct heap_gap {
    size_t segment;
    uint64_t start, size;
} heap_gap;

/* Start from the first two fields. */
typedef struct file_heap {
    os_file file;
    bool on_disk; /* room is then reserved, since a page that a full disk cannot take is fatal */
    os_mutex lock;
    VEC(heap_segment) segments;
    VEC(heap_gap) gaps;  /* in the order of the file */
    uint64_t huge_until; /* the largest number once the system has refused */
    arena memory;
} file_heap;

/* Aligned, not zeroed, and held once. NULL when the file cannot grow, with errno set. */
void *file_heap_take(file_heap *heap, size_t size);
/* These two are false for memory that came from elsewhere. */
bool file_heap_hold(heap_segment *lies_in, file_heap *heap, const void *memory);
bool file_heap_release(file_heap *heap, const void *memory);
/* NULL when the file has no such bytes. */
void *file_heap_at(file_heap *heap, uint64_t offset, size_t size);
/* Closes the file too. */
void file_heap_free(file_heap *heap);

#endif
