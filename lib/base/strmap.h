/* A hash table from strings to two numbers. It owns its keys. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct strmap_entry {
    char *key;             /* NULL in a free slot */
    int64_t number, extra; /* what they mean is up to the user */
};

struct strmap {
    struct strmap_entry *slots;
    size_t count, room;
};

struct strmap_entry *strmap_find(const struct strmap *map, const char *key);
/* Adds a zeroed entry if there is none. The pointer holds until the next call. */
struct strmap_entry *strmap_put(struct strmap *map, const char *key);
void strmap_free(struct strmap *map);
#define scoped_strmap __attribute__((cleanup(strmap_free))) struct strmap
