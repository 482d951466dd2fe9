#include "base/strmap.h"

#include "base/mem.h"

static struct strmap_entry *slot_for(const struct strmap *map, const char *key)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325); /* FNV-1a */
    for (const char *at = key; *at; at++)
        hash = (hash ^ (unsigned char)*at) * UINT64_C(0x100000001b3);
    for (hash ^= hash >> 32;; hash++) {
        struct strmap_entry *slot = &map->slots[hash & (map->room - 1)];
        if (!slot->key || str_is(slot->key, key))
            return slot;
    }
}

struct strmap_entry *strmap_find(const struct strmap *map, const char *key)
{
    struct strmap_entry *slot = map->room ? slot_for(map, key) : NULL;
    return slot && slot->key ? slot : NULL;
}

struct strmap_entry *strmap_put(struct strmap *map, const char *key)
{
    if (map->count * 4 >= map->room * 3) {
        struct strmap old = *map;
        map->room = old.room ? old.room * 2 : 64;
        map->slots = xcalloc(map->room, sizeof *map->slots);
        for (size_t i = 0; i < old.room; i++)
            if (old.slots[i].key)
                *slot_for(map, old.slots[i].key) = old.slots[i];
        free(old.slots);
    }
    struct strmap_entry *slot = slot_for(map, key);
    if (!slot->key) {
        slot->key = xstrdup(key);
        map->count++;
    }
    return slot;
}

void strmap_free(struct strmap *map)
{
    for (size_t i = 0; i < map->room; i++)
        free(map->slots[i].key);
    free(map->slots);
    *map = (struct strmap){0};
}
