#include "base/scratch_dir.h"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/session_root.h"

#define PREFIX "kern-root."

bool can_hold_changes(int dir)
{
    struct statfs info;
    return fstatfs(dir, &info) == 0 && info.f_type != OVERLAYFS_SUPER_MAGIC &&
           setxattr(fd_link(dir).path, "user.kern", "", 0, 0) == 0;
}

int scratch_dir_make(const char *const *parents, bool needs_disk)
{
    for (; *parents; parents++) {
        struct statfs info;
        scoped_str path = xasprintf("%s/" PREFIX "XXXXXX", *parents);
        if (needs_disk && statfs(*parents, &info) == 0 && info.f_type == TMPFS_MAGIC)
            continue;
        if (!mkdtemp(path))
            continue;
        scoped_fd dir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (dir >= 0 && flock(dir, LOCK_EX) == 0 && can_hold_changes(dir))
            return fd_take(&dir);
        rmdir(path);
    }
    return -1;
}

void scratch_dir_remove(int *dir)
{
    scoped_fd own = fd_take(dir);
    scoped_str path = own < 0 ? NULL : fd_path(own);
    /* A number that has gone stale could be that of any file. */
    scoped_str parent = path && str_after(path_base(path), PREFIX) ? path_parent(path) : NULL;
    scoped_dir listing = parent ? opendir(parent) : NULL;
    if (!listing)
        return;
    remove_tree(dirfd(listing), path_base(path));
    for (struct dirent *entry; (entry = dir_next(listing));) {
        struct stat info;
        int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
        scoped_fd other =
            str_after(entry->d_name, PREFIX) ? openat(dirfd(listing), entry->d_name, flags) : -1;
        /* It is locked before it gets the attribute. */
        if (other >= 0 && fstat(other, &info) == 0 && is_private_dir(&info) &&
            fgetxattr(other, "user.kern", NULL, 0) == 0 && flock(other, LOCK_EX | LOCK_NB) == 0)
            remove_tree(dirfd(listing), entry->d_name);
    }
}
