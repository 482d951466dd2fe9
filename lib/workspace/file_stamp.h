/* What gives a change to a file away. Its ctime does, since no program can set that. But a clock ticks: a
 * file last changed in the present tick can change again and keep its ctime, and then only its contents tell.
 */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/clock.h"

#define WHOLE_SECONDS_TICK (2 * SECOND)

enum {
    HASHED_BYTES_MAX = 1 << 20 /* to read more would take longer than to wait for the next tick */
};

/* Follows no last symlink. `name` is "" for `dir` itself. */
int read_status(int dir, const char *name, struct statx *info);
/* From when on a change is sure to get another ctime, by CLOCK_REALTIME_COARSE. */
int64_t tick_end(const struct statx *info);
/* Never 0. A directory's tells which one it is and who may read it, and not what it holds. */
uint64_t stamp_of(const struct statx *info);
/* 0 if `path` is not a regular file of that size that can be read. No symlink is followed. */
uint32_t hash_contents(int dir, const char *path, int64_t size);
