/* A workspace as the host sees it. A box may be changing it, so every path is opened beneath its fd, with no
 * symlink in it. What volume_guard.c keeps from a box is kept from here too. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/mem.h"

#define WORKSPACE_IN_BOX "/workspace"

enum protection {
    PROTECT_NONE,
    PROTECT_READ_ONLY,
    PROTECT_HIDDEN
};

struct protected_name {
    const char *name;
    enum protection protection;
    bool exists;
    struct stat info; /* of what it leads to */
};

struct workspace {
    int root;
    struct protected_name *guarded;
    size_t guarded_count;
};

/* Refuses what may not be a volume. */
int workspace_open(struct workspace *workspace, const char *path, bool allow_protected);
void workspace_close(struct workspace *workspace);
#define scoped_workspace __attribute__((cleanup(workspace_close))) struct workspace

/* What a caller typed, as a resolved path: "" for the root. Records why and returns NULL if it leads out. */
char *workspace_path(const char *given);
/* The strictest protection on the way to a resolved path, or NULL. */
const struct protected_name *workspace_guard(const struct workspace *workspace, const char *path);
/* The same for one step of a walk, which has passed the directories above. */
bool workspace_hides(const struct workspace *workspace, const char *path, const struct stat *info);

/* Opens a regular file for reading, and never opens anything else. Records the cause alone. */
int workspace_open_file(const struct workspace *workspace, const char *path, struct stat *info);
/* Records the cause alone, for the errno of a failed open_resolved. Returns -1. */
int workspace_lookup_failed(void);

/* What a symlink at `path` should hold so that it leads to `target` on the host and in a box alike. NULL
 * unless that is sure to be inside. */
char *workspace_link_target(const char *path, const char *target);
