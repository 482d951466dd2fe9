/* Changes to many paths of a workspace, made all together or not at all. The new files wait, numbered, in a
 * directory of their own inside it, and what they replace waits there until all are in place. */
#pragma once

#include <sys/stat.h>

#include "base/mem.h"

struct member {
    char *path;  /* resolved */
    mode_t mode; /* with the type */
    struct timespec mtime;
    size_t number; /* unless it is a directory, it waits under staged_name(number) */
    bool implied;  /* a directory that is wanted only for what it holds */

    /* What was done, to undo it. */
    bool placed, displaced;
    mode_t old_dir_mode; /* of a directory that was removed or opened to its owner, or 0 */
};

struct staging {
    int root, dir;
    char *name;
    struct member *members; /* each path once, and each directory before what it holds */
    size_t count;
    bool keep; /* it holds something that could not be put back */
};

struct staged_name {
    char text[32];
};
struct staged_name staged_name(size_t number);

/* Also sweeps what killed restores left. */
int staging_open(struct staging *staging, int root);
int staging_commit(struct staging *staging);
void staging_close(struct staging *staging);
#define scoped_staging __attribute__((cleanup(staging_close))) struct staging

/* Whether a resolved path lies in some staging directory. */
bool is_staging_path(const char *path);
