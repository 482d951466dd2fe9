/* A hash table of pointers to the entries of a file index, which it does not own. NULL is the empty set. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct entry;

struct entry_set {
    uint32_t count, room;
    struct entry *slots[]; /* NULL where free */
};

typedef uint64_t entry_hash(const struct entry *entry);

/* Its key is this process's secret, so code cannot choose names that choke a table, or twin contents. */
uint64_t keyed_hash(const void *data, size_t len);

void entry_set_add(struct entry_set **set, struct entry *entry, entry_hash *hash);
void entry_set_remove(struct entry_set **set, const struct entry *entry, entry_hash *hash);

/* Start `*cursor` at a hash. This gives each entry that may have that hash, and then NULL. */
static inline struct entry *entry_set_probe(const struct entry_set *set, uint64_t *cursor)
{
    return set ? set->slots[(*cursor)++ & (set->room - 1)] : NULL;
}

/* Start `*cursor` at 0. This gives every entry, and then NULL. The set must not change meanwhile. */
static inline struct entry *entry_set_next(const struct entry_set *set, size_t *cursor)
{
    while (set && *cursor < set->room)
        if (set->slots[(*cursor)++])
            return set->slots[*cursor - 1];
    return NULL;
}
