/* From the path that a caller typed to a resolved one that it may use, and back. These record the cause
 * alone.
 *
 * On the host no symlink is followed, and the guards decide. In a box's view symlinks are resolved first, and
 * the kernel decides. Either way the result is opened with open_resolved, so a box that races gains only an
 * error. */
#pragma once

#include "workspace/workspace.h"

enum path_use {
    TO_READ,
    TO_WRITE,
    /* These two mean a last symlink itself. */
    TO_EXAMINE,
    TO_REMOVE
};

char *file_path(const struct workspace *workspace, const char *given, enum path_use use);
/* Where the symlink at a resolved `path` leads, to be examined in its turn. */
char *file_path_behind(const struct workspace *workspace, const char *path, const char *target);
/* Says why a guard keeps its path from being changed. Returns -1. */
int file_path_refuse(const struct guard *guard);
/* Whether what lies there depends on the namespaces of its reader, and so would be the host's. */
bool file_path_is_the_readers(const struct workspace *workspace, const char *path);
/* How an answer about `asked` names `path`, which is that or lies below it. Both are resolved. */
char *file_path_shown(const struct workspace *workspace, const char *asked, const char *path);

/* `name` may be "", for `dir` itself. */
bool is_mount_point(int dir, const char *name);
