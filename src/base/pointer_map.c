#include "base/pointer_map.h"

#include "base/random.h"

struct pointer_slot {
    const void *key;
    const void *value;
};

static struct pointer_slot *slot_for(const pointer_map *map, const void *key)
{
    for (size_t at = rng_mix((uintptr_t)key);; at++) {
        struct pointer_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->key || slot->key == key)
            return slot;
    }
}

void *pointer_get(const pointer_map *map, const void *key)
{
    return map->capacity ? (void *)slot_for(map, key)->value : NULL;
}

oxp_status pointer_put(arena *a, pointer_map *map, const void *key, const void *value)
{
    if ((map->count + 1) * 2 > map->capacity) {
        pointer_map larger = {.count = map->count, .capacity = map->capacity * 4};
        if (!larger.capacity)
            larger.capacity = 16;
        OXP_TRY(ARENA_NEW(&larger.slots, a, larger.capacity));
        for (size_t i = 0; i < map->capacity; i++)
            if (map->slots[i].key)
                *slot_for(&larger, map->slots[i].key) = map->slots[i];
        *map = larger;
    }
    struct pointer_slot *slot = slot_for(map, key);
    map->count += !slot->key;
    *slot = (struct pointer_slot){key, value};
    return OXP_OK;
}
