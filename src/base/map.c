#include "base/map.h"

struct map_slot {
    str key;
    void *value;
    uint64_t hash; /* 0 marks a free slot */
};

static uint64_t hash_of(str key)
{
    return str_hash(key) | (uint64_t)1 << 63;
}

static struct map_slot *slot_for(const str_map *map, str key, uint64_t hash)
{
    for (size_t at = hash;; at++) {
        struct map_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->hash || (slot->hash == hash && str_equal(slot->key, key)))
            return slot;
    }
}

void *map_get(const str_map *map, str key)
{
    return map->capacity ? slot_for(map, key, hash_of(key))->value : NULL;
}

static oxp_status grow(arena *a, str_map *map)
{
    str_map larger = {.count = map->count, .capacity = map->capacity ? map->capacity * 4 : 8};
    OXP_TRY(ARENA_NEW(&larger.slots, a, larger.capacity));
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].hash)
            *slot_for(&larger, map->slots[i].key, map->slots[i].hash) = map->slots[i];
    *map = larger;
    return OXP_OK;
}

oxp_status map_put(arena *a, str_map *map, str key, void *value)
{
    if ((map->count + 1) * 4 > map->capacity * 3)
        OXP_TRY(grow(a, map));
    uint64_t hash = hash_of(key);
    struct map_slot *slot = slot_for(map, key, hash);
    map->count += !slot->hash;
    *slot = (struct map_slot){key, value, hash};
    return OXP_OK;
}
