/* What the caller asks to have mounted: volumes and tmpfs. */
#pragma once

#include <sys/stat.h>

#include "base/opt.h"

struct volume {
    char *source; /* NULL for a tmpfs */
    char *target; /* absolute and clean */
    bool read_only;
    int64_t size;      /* of a tmpfs; 0 for the default */
    bool no_symlinks;  /* in the source's path */
    bool writable_git; /* the .git directly in it is not made read-only */

    bool is_private;    /* kern has made the source, so only a new mount of the host's can spoil it */
    struct stat judged; /* the source that has passed volume_judge */
    char *sessions;     /* where the private workspaces lie in it, or NULL */
};

struct volumes {
    struct volume *items;
    size_t count;
};

/* Copies the strings of `wanted`. */
int volumes_add(struct volumes *volumes, struct volume wanted);
/* Each of these adds to a struct volumes too. */
opt_parser opt_volume; /* SRC:DST[:ro] */
opt_parser opt_mount;  /* type=bind,source=SRC,target=DST[,readonly] */
opt_parser opt_tmpfs;  /* DST[:size=SIZE] */

/* Opens a volume's source as O_PATH, unless it is refused. */
int volume_open(const struct volume *volume);
/* Judges the source as it is now, which spares a box most of that. A tmpfs passes. */
int volume_judge(struct volume *volume);
int volumes_judge(struct volumes *volumes);
/* Just before a box is made: fills in `sessions`. */
void volumes_find_sessions(struct volumes *volumes);
