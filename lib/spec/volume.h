/* What the caller asks to have mounted: volumes and tmpfs. */
#pragma once

#include "base/opt.h"

struct volume {
    char *source; /* NULL for a tmpfs */
    char *target; /* absolute and clean */
    bool read_only;
    int64_t size;      /* of a tmpfs; 0 for the default */
    bool no_symlinks;  /* in the source's path */
    bool writable_git; /* the .git directly in it is not made read-only */
    char *sessions;    /* where the private workspaces lie in it, or NULL */
};

struct volumes {
    struct volume *items;
    size_t count;
};

/* Each adds to a struct volumes. */
opt_parser opt_volume; /* SRC:DST[:ro] */
opt_parser opt_mount;  /* type=bind,source=SRC,target=DST[,readonly] */
opt_parser opt_tmpfs;  /* DST[:size=SIZE] */

/* The value of the --mount that gives this volume. */
char *volume_spell(const struct volume *volume);
/* Opens a volume's source as O_PATH, unless it is refused. */
int volume_open(const struct volume *volume);
