/* A number that changes when any of some files does. It tells whether what was built from them is still
 * right. */
#pragma once

#include <poll.h>

#include "base/clock.h"
#include "base/fd.h"

static inline uint64_t stir(uint64_t state, uint64_t value)
{
    return (state ^ value) * UINT64_C(0x9e3779b97f4a7c15) + 1;
}

static inline uint64_t stir_bytes(uint64_t state, const void *data, size_t len)
{
    for (size_t at = 0; at < len; at += sizeof state) {
        uint64_t word = 0;
        memcpy(&word, (const char *)data + at, len - at < sizeof word ? len - at : sizeof word);
        state = stir(state ^ state >> 29, word);
    }
    return stir(state, len);
}

static inline int64_t change_time(const struct stat *file)
{
    return from_timespec(file->st_ctim);
}

/* Which file it is, and when it last changed. */
static inline uint64_t stir_status(uint64_t state, const struct stat *file)
{
    return stir(stir(stir(state, file->st_ino), (uint64_t)file->st_size), (uint64_t)change_time(file));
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

static inline struct statx status_with_birth(int dir, const char *path, int flags)
{
    struct statx file = {0};
    statx(dir, path, AT_EMPTY_PATH | flags, STATX_INO | STATX_MODE | STATX_BTIME, &file);
    /* A new file often gets the number of the one that it replaces. */
    file.stx_ino ^= (uint64_t)file.stx_btime.tv_nsec << 32;
    return file;
}

/* Which file has that name, if any. "" is `dir` itself. */
static inline uint64_t stir_birth(uint64_t state, int dir, const char *path)
{
    return stir(state, status_with_birth(dir, path, AT_SYMLINK_NOFOLLOW).stx_ino);
}

/* Which file a path leads to, and its mode. */
static inline uint64_t stir_identity(uint64_t state, int dir, const char *path)
{
    struct statx file = status_with_birth(dir, path, 0);
    return stir(stir(state, file.stx_ino), file.stx_mode);
}

/* As stir_status, for a path. `flags` are those of fstatat. */
static inline uint64_t stir_contents(uint64_t state, int dir, const char *path, int flags)
{
    struct stat file = {0};
    fstatat(dir, path, &file, flags);
    return stir_status(state, &file);
}
