/* What applying a draft does with each of its entries, and which of them a person is shown. */
#pragma once

#include "draft/entries.h"

struct treatment {
    enum {
        TREAT_AS_NOTHING, /* it is no change, or a cache that nobody could review */
        TREAT_AS_CHANGE,
        TREAT_AS_GIT_DATA, /* it goes along with the whole draft, and is not listed */
        TREAT_AS_WITHHELD  /* it is applied only if it is named */
    } as;
    const char *why; /* it is withheld */
    size_t name;     /* the index of the entry to name: its own, or that of a .git that is replaced whole */
    bool is_listed;
};

/* One for each entry. */
struct treatment *review(const struct draft *draft, const struct draft_entries *entries);
static inline void treatments_drop(struct treatment **treatments)
{
    free(*treatments);
}
#define scoped_treatments __attribute__((cleanup(treatments_drop))) struct treatment *
/* How many changes are listed. Git's data counts as one more. */
size_t review_count(const struct draft *draft, const struct draft_entries *entries);
/* "created", "modified" or "deleted". */
const char *entry_change(const struct draft *draft, const struct draft_entry *entry);
/* Python's bytecode, which it makes again. */
bool is_cache(const char *path);
/* Whether it lies within one of the paths, or there are none. */
bool entry_is_among(const struct draft_entry *entry, const struct strv *paths);

#define WHY_SETID "it has a setuid or setgid bit"
