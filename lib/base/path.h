/* Paths inside a tree that somebody else filled. These set errno and record no message. */
#pragma once

#include <errno.h>
#include <sys/types.h>

#include "base/mem.h"

/* Opens `path` as if `root` were "/": no symlink and no ".." leads out. */
int open_in_root(int root, const char *path, int flags);
/* Opens a path that holds no symlink at all, beneath `root`. "" is the root itself. */
int open_resolved(int root, const char *path, int flags);
/* Opens `path` for reading if it is a regular file, as open_in_root would find it. */
int open_regular_in_root(int root, const char *path);
/* Reads a regular file whose path holds no symlink into an empty buffer. More than `limit` bytes is EFBIG. */
int read_regular(int dir, const char *path, struct buf *into, size_t limit);
/* openat2(2), close-on-exec. */
int open_restricted(int dir, const char *path, int flags, unsigned resolve);

/* Follows every symlink in `path` as if `root` were "/". What does not exist is kept as written.
 * The result has no leading slash, no "." and no "..", and is "" for the root itself. */
char *path_resolve(int root, const char *path);
/* The same form, by text alone. */
char *path_clean(const char *path);
/* The host's absolute path, resolved as far as it exists. */
char *path_absolute(const char *path);
/* The same for a path that may be relative to `dir`, which is such a result. Each symlink on the way is added
 * to `links`, unless that is NULL. */
char *path_follow(const char *dir, const char *path, struct strv *links);

/* Whether a look-up has failed because there is no such file, or none without a symlink on the way. */
static inline bool is_missing(int cause)
{
    return cause == ENOENT || cause == ENOTDIR || cause == ELOOP;
}

/* Whether `path` is `dir` or lies below it. */
bool path_within(const char *path, const char *dir);
/* The rest of such a path: "" for `dir` itself, and NULL for one that lies elsewhere. */
const char *path_below(const char *path, const char *dir);
const char *path_base(const char *path);
/* Everything before the last component: "" for "a", "/" for "/a". */
char *path_parent(const char *path);
/* `dir` may be "", for the root of a resolved path. */
char *path_join(const char *dir, const char *name);
/* Takes an empty `prefix` through "a", "a/b" and "a/b/c" of a resolved path. False once it is the whole. */
bool path_next_prefix(const char *path, struct buf *prefix);

/* Opens the directory at a resolved path, and makes what is missing of it. */
int make_dirs(int root, const char *path, mode_t mode);
/* Removes a tree of any depth and any modes, and follows no symlink. A missing one is no error. */
int remove_tree(int dir, const char *name);
