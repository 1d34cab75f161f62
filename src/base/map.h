/* A hash map from borrowed byte strings to pointers, kept in an arena. Start from {0}. */
#ifndef OXP_BASE_MAP_H
#define OXP_BASE_MAP_H

#include "base/arena.h"

typedef struct str_map {
    struct map_slot *slots;
    size_t count;
    size_t capacity;
} str_map;

void *map_get(const str_map *map, str key); /* NULL when absent */
/* Adds or replaces. Putting NULL removes, as far as map_get can tell. */
OXP_CHECKED oxp_status map_put(arena *a, str_map *map, str key, void *value);

#endif
