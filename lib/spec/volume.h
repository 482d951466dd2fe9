/* What the caller asks to have mounted: volumes and tmpfs. */
#pragma once

#include <sys/stat.h>

#include "base/opt.h"
#include "spec/guards.h"

struct volume {
    char *source; /* NULL for a tmpfs */
    char *target; /* absolute and clean */
    bool read_only;
    int64_t size;      /* of a tmpfs; 0 for the default */
    bool no_symlinks;  /* in the source's path */
    bool writable_git; /* the .git directly in it is not made read-only */

    bool is_draft; /* the box changes a draft, and the source stays as it is */

    bool is_private;      /* kern has made the source, so only a new mount of the host's can spoil it */
    bool is_installation; /* an interpreter's, which is left unsearched like any tree of dependencies */
    struct stat judged;   /* the source that has passed volume_judge */
    struct guards guards;
    char *draft; /* the directory in which its draft is kept, while this process holds that open */
    int view;    /* then the folder as the draft shows it; 0 otherwise */
};

struct volumes {
    struct volume *items;
    size_t count;
    bool are_unmounted; /* as under Landlock: each is at its own path, and nothing in it can be covered */
    bool allow_git_writes;
};

/* Copies the strings of `wanted`. */
int volumes_add(struct volumes *volumes, struct volume wanted);
/* Each of these adds to a struct volumes too. */
opt_parser opt_volume; /* SRC:DST[:ro|draft] */
opt_parser opt_mount;  /* type=bind,source=SRC,target=DST[,readonly] */
opt_parser opt_tmpfs;  /* DST[:size=SIZE] */

/* Opens a volume's source as O_PATH, unless it is refused. */
int volume_open(const struct volume *volume);
/* Judges the source as it is now, which spares a box most of that. A tmpfs passes. */
int volume_judge(struct volume *volume);
int volumes_judge(struct volumes *volumes);
/* Opens a path of the volume, as a box would find it there, if it holds no symlink. Sets errno. */
int volume_open_path(const struct volume *volume, const char *path, int flags);
/* The one whose target is nearest above a path of the box, or NULL. */
const struct volume *volumes_holder(const struct volumes *volumes, const char *path);
/* Whether a box gets that guard of the volume. The caller may have lifted it, or mounted something else
 * there. */
bool volume_keeps_guard(const struct volumes *volumes, const struct volume *volume,
                        const struct guard *guard);
