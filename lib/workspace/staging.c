#include "workspace/staging.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/random.h"
#include "workspace/workspace.h"

#define PREFIX ".kern-restore-"

enum {
    RANDOM_LEN = 16,
    TRIES_MAX = 16
};

struct staged_name staged_name(size_t number)
{
    struct staged_name name;
    snprintf(name.text, sizeof name.text, "%zu", number);
    return name;
}

static struct staged_name displaced_name(const struct member *member)
{
    struct staged_name name;
    snprintf(name.text, sizeof name.text, "old-%zu", member->number);
    return name;
}

bool is_staging_path(const char *path)
{
    const char *rest = str_after(path, PREFIX);
    return rest && strspn(rest, "0123456789abcdef") == RANDOM_LEN && strcspn(rest, "/") == RANDOM_LEN;
}

/* Its restore holds the lock. Fails with ENOENT if a sweep was first. */
static int lock_staging(int root, const char *name)
{
    scoped_fd dir = open_resolved(root, name, O_RDONLY | O_DIRECTORY);
    if (dir < 0)
        return -1;
    if (flock(dir, LOCK_EX | LOCK_NB) < 0) {
        errno = errno == EWOULDBLOCK ? ENOENT : errno;
        return -1;
    }
    return faccessat(root, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 ? -1 : fd_take(&dir);
}

static void sweep(int root)
{
    scoped_dir listing = dir_open(root, ".");
    for (struct dirent *entry; (entry = dir_next(listing));) {
        scoped_fd lock = is_staging_path(entry->d_name) ? lock_staging(root, entry->d_name) : -1;
        if (lock >= 0)
            remove_tree(root, entry->d_name);
    }
}

int staging_open(struct staging *staging, int root)
{
    *staging = (struct staging){.root = root, .dir = -1};
    sweep(root);
    for (int tries = 0; tries < TRIES_MAX; tries++) {
        scoped_str name = xasprintf(PREFIX "%0*" PRIx64, RANDOM_LEN, random_number());
        if (mkdirat(root, name, 0700) < 0)
            break;
        if ((staging->dir = lock_staging(root, name)) >= 0) {
            staging->name = str_take(&name);
            return 0;
        }
        int cause = errno;
        unlinkat(root, name, AT_REMOVEDIR);
        if ((errno = cause) != ENOENT)
            break;
    }
    return fail("make a directory in the workspace: %m");
}

static int open_parent(const struct staging *staging, const struct member *member)
{
    scoped_str parent = path_parent(member->path);
    return open_resolved(staging->root, parent, O_PATH | O_DIRECTORY);
}

/* Through an fd, since the name could turn into a symlink. `mtime` may be NULL. */
static int set_dir(const struct staging *staging, const char *path, mode_t mode, const struct timespec *mtime)
{
    scoped_fd dir = open_resolved(staging->root, path, O_PATH | O_DIRECTORY);
    if (dir < 0 || chmod(fd_link(dir).path, mode & 07777) < 0)
        return -1;
    return mtime ? utimensat(AT_FDCWD, fd_link(dir).path, (struct timespec[]){*mtime, *mtime}, 0) : 0;
}

static int clear_way(const struct staging *staging, struct member *member, int dir, const struct stat *old)
{
    const char *name = path_base(member->path);
    if (member->implied) {
        errno = S_ISLNK(old->st_mode) ? ELOOP : ENOTDIR;
        return -1;
    }
    if (S_ISDIR(old->st_mode)) { /* only an empty one: what is in it is not the archive's to remove */
        if (unlinkat(dir, name, AT_REMOVEDIR) < 0)
            return -1;
        member->old_dir_mode = old->st_mode;
        return 0;
    }
    member->displaced = renameat(dir, name, staging->dir, displaced_name(member).text) == 0;
    return member->displaced || errno == ENOENT ? 0 : -1;
}

static int place(const struct staging *staging, struct member *member)
{
    const char *name = path_base(member->path);
    struct stat old;
    scoped_fd dir = open_parent(staging, member);
    bool taken = dir >= 0 && fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    if (dir < 0 || (!taken && errno != ENOENT))
        return -1;
    if (taken && S_ISDIR(old.st_mode) && S_ISDIR(member->mode)) {
        if ((old.st_mode & 0700) != 0700 && set_dir(staging, member->path, old.st_mode | 0700, NULL) == 0)
            member->old_dir_mode = old.st_mode;
        return 0;
    }
    if (taken && clear_way(staging, member, dir, &old) < 0)
        return -1;
    member->placed =
        (S_ISDIR(member->mode) ? mkdirat(dir, name, member->implied ? 0777 : 0700)
                               : renameat(staging->dir, staged_name(member->number).text, dir, name)) == 0;
    return member->placed ? 0 : -1;
}

static void undo(struct staging *staging, const struct member *member)
{
    const char *name = path_base(member->path);
    scoped_fd dir = open_parent(staging, member);
    if (member->placed)
        unlinkat(dir, name, S_ISDIR(member->mode) ? AT_REMOVEDIR : 0);
    if (member->displaced && renameat(staging->dir, displaced_name(member).text, dir, name) < 0)
        staging->keep = true;
    if (member->old_dir_mode && !S_ISDIR(member->mode))
        mkdirat(dir, name, 0700);
    if (member->old_dir_mode)
        set_dir(staging, member->path, member->old_dir_mode, NULL);
}

/* Errors are let pass: the directory is another user's, or a box has moved it. */
static void finish_dir(const struct staging *staging, const struct member *member)
{
    if (!member->implied)
        set_dir(staging, member->path, member->mode, &member->mtime);
    else if (member->old_dir_mode)
        set_dir(staging, member->path, member->old_dir_mode, NULL);
}

int staging_commit(struct staging *staging)
{
    for (size_t i = 0; i < staging->count; i++) {
        if (place(staging, &staging->members[i]) == 0)
            continue;
        if (errno == ENOTEMPTY)
            (void)fail_because(ENOTEMPTY, "a directory with files in it is in the way");
        else
            workspace_lookup_failed();
        error_explain("%.300s: %s", staging->members[i].path, last_error());
        for (i++; i--;)
            undo(staging, &staging->members[i]);
        return staging->keep
                   ? fail_explained("%s; what could not be put back is in %s, until the next restore",
                                    last_error(), staging->name)
                   : -1;
    }
    for (size_t i = staging->count; i--;)
        if (S_ISDIR(staging->members[i].mode))
            finish_dir(staging, &staging->members[i]);
    return 0;
}

void staging_close(struct staging *staging)
{
    if (staging->name && !staging->keep)
        remove_tree(staging->root, staging->name);
    fd_drop(&staging->dir);
    for (size_t i = 0; i < staging->count; i++)
        free(staging->members[i].path);
    free(staging->members);
    free(staging->name);
}
