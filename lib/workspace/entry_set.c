#include "workspace/entry_set.h"

#include "base/mem.h"
#include "base/random.h"

enum {
    ROOM_MIN = 4
};

static uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

uint64_t keyed_hash(const void *data, size_t len)
{
    static uint64_t key;
    if (!key)
        key = random_number() | 1;
    const char *rest = data;
    uint64_t hash = key * (2 * len + 1), word;
    for (; len >= sizeof word; rest += sizeof word, len -= sizeof word) {
        memcpy(&word, rest, sizeof word);
        hash = scramble(hash ^ word);
    }
    for (word = 0; len; len--)
        word = word << 8 | (unsigned char)*rest++;
    return scramble(hash ^ word);
}

static void place(struct entry_set *set, struct entry *entry, entry_hash *hash)
{
    uint64_t at = hash(entry);
    while (set->slots[at & (set->room - 1)])
        at++;
    set->slots[at & (set->room - 1)] = entry;
    set->count++;
}

static void resize(struct entry_set **set, uint32_t room, entry_hash *hash)
{
    struct entry_set *resized = xcalloc(1, sizeof *resized + room * sizeof(struct entry *));
    resized->room = room;
    size_t cursor = 0;
    for (struct entry *entry; (entry = entry_set_next(*set, &cursor));)
        place(resized, entry, hash);
    free(*set);
    *set = resized;
}

void entry_set_add(struct entry_set **set, struct entry *entry, entry_hash *hash)
{
    if (!*set)
        resize(set, ROOM_MIN, hash);
    else if ((*set)->count >= (*set)->room * 4 / 5)
        resize(set, (*set)->room * 2, hash);
    place(*set, entry, hash);
}

void entry_set_remove(struct entry_set **set, const struct entry *entry, entry_hash *hash)
{
    struct entry **slots = (*set)->slots;
    uint64_t mask = (*set)->room - 1, hole = hash(entry) & mask;
    while (slots[hole] != entry)
        hole = (hole + 1) & mask;
    /* A search stops at a free slot, so an entry that was placed past the hole moves back into it. */
    for (uint64_t at = (hole + 1) & mask; slots[at]; at = (at + 1) & mask)
        if (((at - hash(slots[at])) & mask) >= ((at - hole) & mask)) {
            slots[hole] = slots[at];
            hole = at;
        }
    slots[hole] = NULL;
    if (!--(*set)->count) {
        free(*set);
        *set = NULL;
    } else if ((*set)->count < (*set)->room / 8) {
        resize(set, (*set)->room / 2, hash);
    }
}
