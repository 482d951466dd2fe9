/* A workspace as the host sees it. A box may be changing it, so every path is opened beneath its fd, with no
 * symlink in it. What its guards keep from a box, they keep from here too. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "guard/lookout.h"
#include "spec/settings.h"

struct workspace {
    int root;
    char *path;
    bool is_project;         /* its boxes have it at that same path */
    struct lookout *lookout; /* NULL if nothing is guarded */
    struct guards guards;
    struct stat *guarded_files; /* one for each guard */
    int64_t opened;
    /* In a box's view, `root` is the box's own, and this is the workspace's resolved path there. Else NULL.
     */
    char *in_box;
};

/* Refuses what may not be a volume. `session` is that of the sandbox which it belongs to, or NULL. */
int workspace_open(struct workspace *workspace, const char *path, const char *session, bool allow_protected);
/* Notes what has been written since it was opened as the sandbox's own. */
void workspace_claim(struct workspace *workspace);
void workspace_close(struct workspace *workspace);
#define scoped_workspace __attribute__((cleanup(workspace_close))) struct workspace

/* Fails if a path, or a name in it, is longer than any can be. */
int workspace_check_length(const char *path);
/* What a caller typed, as a resolved path: "" for the root. Records why and returns NULL if it leads out. */
char *workspace_path(const char *given);
/* The same for one that is spelled as a listing has it, and may start with `project` unless that is NULL. */
char *workspace_locate(const char *project, const char *given);
/* The strictest guard on the way to a resolved path, or NULL. */
const struct guard *workspace_guard(const struct workspace *workspace, const char *path);
/* For one step of a walk, which has passed the directories above: the guard that hides the file, or NULL. */
const struct guard *workspace_cover(const struct workspace *workspace, const char *path,
                                    const struct stat *info);
/* Whether writing there would make a repository, which could have the host's git run a program. */
bool workspace_would_gain_git(const struct workspace *workspace, const char *path);

/* Opens a regular file for reading, and never opens anything else. It has what a box would find in it.
 * Records the cause alone. */
int workspace_open_file(const struct workspace *workspace, const char *path, struct stat *info);
/* The same for a regular file that is open as O_PATH, with its status in `info`. Sets errno. */
int workspace_open_found(const struct workspace *workspace, const char *path, int found, struct stat *info);
/* Records the cause alone, for the errno of a failed open_resolved. Returns -1. */
int workspace_lookup_failed(void);
/* The same for what was found in place of a regular file. */
int workspace_not_regular(const struct stat *info);

/* What a symlink at `path` should hold so that it leads to `target` on the host and in a box alike. NULL
 * unless that is sure to be inside. */
char *workspace_link_target(const char *path, const char *target);
