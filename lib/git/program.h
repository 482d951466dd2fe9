/* The host's git, for what kern leaves to it. It is never looked for on PATH, which may lead into a project.
 */
#pragma once

#include <sys/types.h>

#include "git/index.h"

/* A directory in TMPDIR for git to work in, where it finds no repository and no settings. */
char *git_scratch_make(void);
void git_scratch_remove(char **scratch);
#define scoped_git_scratch __attribute__((cleanup(git_scratch_remove))) char *

/* Starts git in such a directory, or with `has_settings`, in any other as the user would. Returns its pid. */
pid_t git_start(const char *dir, bool has_settings, const char *const *args, int out);
/* Returns its exit code. */
int git_finish(pid_t git);

/* These two record no message. */
int git_read_blob(const struct repository *repository, const struct git_id *id, struct buf *into);
/* The settings that hold in a directory and match a regular expression, as "section.key\nvalue", but for
 * those of a repository there. */
struct strv git_user_settings(const char *dir, const char *pattern);
