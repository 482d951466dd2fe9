/* A number that changes when any of some files does. It tells whether what was built from them is still
 * right. */
#pragma once

#include <poll.h>

#include "base/fd.h"

static inline uint64_t stir(uint64_t state, uint64_t value)
{
    return (state ^ value) * UINT64_C(0x9e3779b97f4a7c15) + 1;
}

/* What the host has mounted. */
struct mount_watch {
    int table; /* /proc/self/mountinfo, which can be polled for a change */
    uint64_t changes;
};

static inline struct mount_watch mount_watch_new(void)
{
    return (struct mount_watch){.table = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC)};
}

static inline uint64_t stir_mounts(uint64_t state, struct mount_watch *watch)
{
    watch->changes += watch->table < 0 || poll(&(struct pollfd){watch->table, POLLPRI, 0}, 1, 0) != 0;
    return stir(state, watch->changes);
}

/* Which file a path leads to, if any, and its mode. "" is `dir` itself. */
static inline uint64_t stir_identity(uint64_t state, int dir, const char *path)
{
    struct statx file = {0};
    statx(dir, path, AT_EMPTY_PATH, STATX_INO | STATX_MODE | STATX_BTIME, &file);
    /* A new file often gets the number of the one that it replaces. */
    return stir(stir(state, file.stx_ino ^ (uint64_t)file.stx_btime.tv_nsec << 32), file.stx_mode);
}

/* Which file it is, and when it last changed. `flags` are those of fstatat. */
static inline uint64_t stir_contents(uint64_t state, int dir, const char *path, int flags)
{
    struct stat file = {0};
    fstatat(dir, path, &file, flags);
    state = stir(stir(state, file.st_ino), (uint64_t)file.st_size);
    return stir(stir(state, (uint64_t)file.st_ctim.tv_sec), (uint64_t)file.st_ctim.tv_nsec);
}
