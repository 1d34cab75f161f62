/* A hash map from addresses to pointers, kept in an arena. Start from {0}. */
#ifndef OXP_BASE_POINTER_MAP_H
#define OXP_BASE_POINTER_MAP_H

#include "base/arena.h"

typedef struct pointer_map {
    struct pointer_slot *slots;
    size_t count;
    size_t capacity;
} pointer_map;

void *pointer_get(const pointer_map *map, const void *key); /* NULL when absent */
/* Adds or replaces. `key` is not NULL. For a set, use the key as the value. */
OXP_CHECKED oxp_status pointer_put(arena *a, pointer_map *map, const void *key, const void *value);

#endif
