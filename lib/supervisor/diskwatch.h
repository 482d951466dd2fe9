/* Holds the cap on how much the writable volumes grow. It runs in the supervisor.
 *
 * It watches free space, which costs next to nothing. Only when that has fallen far enough for the cap to be
 * at stake does it look at the files, so that a writer elsewhere on the filesystem is never blamed on the
 * box. A look is taken in short steps, as the supervisor has deadlines to keep meanwhile. */
#pragma once

#include "base/procs.h"
#include "base/strmap.h"

struct watched_volume {
    int fd;
    dev_t device;
    int64_t free; /* at the last look; -1 if another volume stands for this filesystem */
};

struct diskwatch {
    int64_t limit;
    struct watched_volume *volumes;
    size_t count;
    int64_t due;
    struct timespec started;
    int64_t fallen;  /* every fall in free space added up, whoever caused it */
    int64_t look_at; /* the fall at which the box could first be over the cap */
    struct strmap older_files;
    struct look *look; /* the one under way, or NULL */
};

/* Takes over `fd`. `free` is the filesystem's free bytes at `started`, before the program could write. */
void diskwatch_add(struct diskwatch *watch, int fd, int64_t free, int64_t started);
/* From now on, only what is written after `since`, on the wall clock, counts. */
void diskwatch_restart(struct diskwatch *watch, int64_t since);

enum disk_finding {
    DISK_WITHIN_CAP,
    DISK_STILL_LOOKING,
    DISK_OVER_CAP
};
/* Call when `due` has come. `top` is the box's PID 1. */
enum disk_finding diskwatch_sample(struct diskwatch *watch, pid_t top);
/* For the last word on a request or a run: call until it is no longer looking. `top` is 0 when the box is
 * gone, and `bytes_written` is what its ended processes wrote. */
enum disk_finding diskwatch_settle(struct diskwatch *watch, pid_t top, int64_t bytes_written);
void diskwatch_free(struct diskwatch *watch);
