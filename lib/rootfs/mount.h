/* The kernel's fd-based mount calls. A mount is made detached, and attached with its flags already set.
 * These set errno and record no message. */
#pragma once

#include <linux/mount.h>
#include <stdbool.h>
#include <stdint.h>

#define MOUNT_PLAIN (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define MOUNT_READ_ONLY (MOUNT_PLAIN | MOUNT_ATTR_RDONLY)

/* `settings` holds "key=value" and "flag" words, and ends in NULL. */
int mount_new(const char *type, unsigned flags, const char *const *settings);
/* With a `size` of 0, half of the machine's memory. */
int mount_new_tmpfs(const char *mode, int64_t size);
/* A copy of the tree at `path` ("" for `dir` itself), with `flags` added to every mount in it. */
int mount_clone(int dir, const char *path, unsigned flags);
/* Attaches on `path` ("" for `dir` itself), and follows no last symlink. A `mount` of -1 fails and keeps
 * errno. */
int mount_attach(int mount, int dir, const char *path);
/* Both of those. */
int mount_bind(int from_dir, const char *from, int to_dir, const char *to, unsigned flags);
/* Takes a mount out of the tree again. It lasts while it is in use. */
int mount_detach(int mount);
/* A writable overlay. `lower` has paths with colons between them. What is written goes to `upper`, which
 * is made in the directory `changes` if it is missing. A volatile one syncs nothing. */
int mount_new_overlay(const char *lower, int changes, const char *upper, bool is_volatile);
/* An overlay remembers what it has looked up, and so misses what changes beneath it. This has it forget all
 * that is not in use. */
int mount_drop_caches(int mount);
/* Makes one mount read-only, and leaves those on it as they are. */
int mount_freeze(int mount);

/* Stops mounts from travelling between this namespace and the host's. */
int mounts_make_private(void);
/* Makes `root` the root, and lets go of every mount of the host. */
int mounts_pivot(int root);
