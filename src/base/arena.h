/* Memory that is freed all at once, and arrays that grow in it. Start from {0}. One thread. */
#ifndef OXP_BASE_ARENA_H
#define OXP_BASE_ARENA_H

#include "base/str.h"

typedef struct arena {
    struct arena_chunk *chunks;
} arena;

/* Zeroed and aligned to 16 bytes. NULL when memory runs out or the size overflows, never for 0. */
void *arena_alloc(arena *a, size_t count, size_t size);
/* These return NULL when memory runs out. */
void *arena_copy(arena *a, const void *bytes, size_t size); /* with a NUL after it */
PRINTF_LIKE(2, 3) char *arena_printf(arena *a, const char *format, ...);
void arena_free(arena *a);

/* OXP_TRY(ARENA_NEW(&pointer, arena, count)) */
#define ARENA_NEW(out, a, count) \
    ((*(out) = arena_alloc((a), (count), sizeof **(out))) ? OXP_OK : error_memory())

#define VEC(type)        \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

/* Makes room for item number `count`; `items` is the address of the array's pointer. */
bool arena_grow(arena *a, void *items, size_t *capacity, size_t count, size_t item_size);

/* OXP_TRY(VEC_PUSH(arena, &vec, item)). Pointers into the array do not survive a push. */
#define VEC_PUSH(a, vec, ...)                                                                     \
    (arena_grow((a), (void *)&(vec)->items, &(vec)->capacity, (vec)->count, sizeof *(vec)->items) \
         ? ((vec)->items[(vec)->count] = (__VA_ARGS__), (vec)->count++, OXP_OK)                   \
         : error_memory())

#endif
