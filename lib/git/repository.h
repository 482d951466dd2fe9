/* Where a checkout keeps its git data. Code in a box may have written any file that says so. */
#pragma once

#include "base/config_file.h"

/* Both paths are the host's, and hold no symlink. They differ in a worktree. */
struct repository {
    char *dir;    /* has HEAD and the index */
    char *common; /* has the objects and the config */
};

/* `checkout` holds a .git. That is believed if it stays within `boundary`, or if what it leads to points
 * back. Otherwise this returns false. */
bool repository_find(const char *checkout, const char *boundary, struct repository *repository);
void repository_free(struct repository *repository);
#define scoped_repository __attribute__((cleanup(repository_free))) struct repository

/* Adds the settings of a file of git's whose path holds no symlink, if there is one. */
void git_config_read(struct config *config, const char *dir, const char *name);
/* As path_follow, for the value of a setting, in which "~/" is the caller's home. */
char *git_config_path(const char *value, const char *dir, struct strv *links);
/* A line for a file of ignores or of attributes, which fits that path from the checkout's root. */
void git_pattern_add(struct buf *into, const char *path, const char *ending);
