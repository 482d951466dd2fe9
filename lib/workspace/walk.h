/* Visits a tree that a box may be changing. It follows no symlink, and holds one fd at any depth. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/mem.h"

struct walk_entry {
    const char *path; /* from the root */
    int dir;          /* holds `name` */
    const char *name;
    struct stat info;
};

enum {
    WALK_PRUNE = 1
};

struct walk {
    int root;
    /* Sees a directory before what is in it. Returns 0, WALK_PRUNE to stay out of it, or -1 to end the walk.
     */
    int (*visit)(const struct walk_entry *entry, void *context);
    void *context;
    int64_t budget;  /* 0 for none. An entry costs the length of its path and WALK_ENTRY_COST */
    bool incomplete; /* something was unreadable, too deep or over the budget; the first cause is recorded */
};

enum {
    WALK_ENTRY_COST = 128,
    WALK_BUDGET = 160 << 20 /* about a million entries */
};

/* Walks what is beneath `start`, a resolved path. Fails only if `visit` does. What vanishes is passed over.
 */
int walk_tree(struct walk *walk, const char *start);
