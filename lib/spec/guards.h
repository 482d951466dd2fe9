/* What a box may not see or change in one volume. lib/guard finds them. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/mem.h"

enum guard_kind {
    /* These appear empty. */
    GUARD_CREDENTIALS,
    GUARD_SOCKET,
    GUARD_CLOSED,   /* a directory that could not be searched, and that the box's user could open again */
    GUARD_SESSIONS, /* the private workspaces of sandboxes */
    /* These hold `text` in place of their own. */
    GUARD_TRACKED,   /* the next, where git's version could not be had. Its text is empty */
    GUARD_COMMITTED, /* credentials in a file that git tracks, and has without them */
    GUARD_CLEANED,   /* a git config with credentials */
    /* These are read-only. */
    GUARD_REPOSITORY,
    GUARD_HOOKS, /* what else the host's git runs or obeys */
    /* A symlink on the way to one of the others. */
    GUARD_LINK
};

struct guard {
    char *path; /* from the volume's root, with no symlink above its last component */
    /* For a .git that is a file, this is the git directory that it needs at its own path, if any. */
    struct buf text;
    struct guard_facts {
        enum guard_kind kind;
        mode_t mode;      /* 0 for a directory of hooks that is yet to be made */
        int checkout_len; /* how much of the path is that of the checkout around it; -1 if there is none */
        uint64_t stamp;   /* it changes when a mount on the file may have been lost */
    } is;
};

struct guards {
    struct guard *items; /* by path */
    size_t count;
    bool is_partial; /* the search has stopped at its limit */
};

enum {
    SEARCH_ENTRIES_MAX = 2000000,
    SEARCH_DIRS_MAX = 200000,
    GUARDS_MAX = 10000
};

static inline bool guard_hides(const struct guard *guard)
{
    return guard->is.kind <= GUARD_CLEANED;
}

static inline bool guard_has_stand_in(const struct guard *guard)
{
    return guard->is.kind >= GUARD_TRACKED && guard->is.kind <= GUARD_CLEANED;
}

/* The strictest guard on `path` or on a directory above it, or NULL. A GUARD_LINK does not count. */
const struct guard *guards_find(const struct guards *guards, const char *path);
/* The one on that very path, or NULL. */
const struct guard *guards_at(const struct guards *guards, const char *path);
uint64_t guards_stir(uint64_t state, const struct guards *guards);
struct guards guards_copy(const struct guards *guards);
void guards_free(struct guards *guards);

/* For another process of this kern. guards_unpack moves `*at` past what it has read. */
void guards_pack(const struct guards *guards, struct buf *into);
struct guards guards_unpack(const char **at);
