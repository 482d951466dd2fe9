/* Adds up the disk space that some volumes take, as du does, while boxes may be changing them. It goes in
 * short steps, as the supervisor has deadlines to keep meanwhile. */
#pragma once

#include "base/clock.h"
#include "base/procs.h"
#include "base/strmap.h"

#define DISK_LOOK_STEP MS

struct watched_volume {
    int fd;
    struct stat identity;
    int64_t free; /* on its filesystem, when last sampled; -1 if another volume stands for that */
};

struct watched_volumes {
    struct watched_volume *items;
    size_t count;
};

struct disk_look {
    int64_t size;
    /* Of what has changed lately, the space that takes no write: directories, symlinks, and what fallocate
     * has reserved. */
    int64_t unwritten;
    bool is_partial; /* a directory was closed lately, or was moved under the walk */
    size_t steps, files;

    const struct watched_volumes *volumes;
    int64_t lately; /* since when, on the wall clock */
    bool seeks_holes;
    struct strmap counted;
    size_t next_volume;
    int dir;
    DIR *listing; /* of `dir`, until it is read */
    /* The box chooses how deep the tree goes, so the walk keeps its own stack, and goes back up by "..". */
    struct strv pending;
    struct stat *above; /* where each of those must lead */
    size_t depth;
};

/* Only with `seeks_holes` does it find what is reserved, which waits for any write to that file to end. */
struct disk_look *disk_look_new(const struct watched_volumes *volumes, int64_t lately, bool seeks_holes);
/* Adds the files that these processes hold open and that have no name. */
void disk_look_add_deleted(struct disk_look *look, const struct procs *procs);
/* Returns whether it has seen everything. */
bool disk_look_step(struct disk_look *look);
/* Takes NULL. */
void disk_look_free(struct disk_look *look);
