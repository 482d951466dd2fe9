#include "setup/copy_tree.h"

#include <limits.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/id_map.h"
#include "base/strmap.h"
#include "image/helper_box.h"

struct copy {
    int top;
    struct strmap linked; /* by inode; `a` indexes `paths` */
    struct strv paths;
};

int copy_file(int from, int dir, const char *path, mode_t mode)
{
    scoped_fd to = from < 0 ? -1 : openat(dir, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return to < 0 || copy_rest(from, to) < 0 ? -1 : close(fd_take(&to));
}

static int copy_named_file(int from_dir, const char *name, int top, const char *path, mode_t mode)
{
    scoped_fd from = openat(from_dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return copy_file(from, top, path, mode);
}

static int copy_entry(struct copy *copy, int from_dir, const char *name, const char *path);

static int copy_dir(struct copy *copy, int from_dir, const char *name, const char *path, mode_t mode)
{
    scoped_dir listing = dir_open(from_dir, name);
    if (!listing || mkdirat(copy->top, path, 0700) < 0)
        return -1;
    for (struct dirent *entry; (entry = dir_next(listing));) {
        scoped_str below = xasprintf("%s/%s", path, entry->d_name);
        if (copy_entry(copy, dirfd(listing), entry->d_name, below) < 0)
            return -1;
    }
    /* Fedora's /usr/bin is 0555, which only a root with capabilities could install into. */
    return fchmodat(copy->top, path, mode | S_IRWXU, 0);
}

static int copy_entry(struct copy *copy, int from_dir, const char *name, const char *path)
{
    struct stat info;
    char text[PATH_MAX] = "";
    if (fstatat(from_dir, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    if (!S_ISDIR(info.st_mode) && info.st_nlink > 1) {
        snprintf(text, sizeof text, "%llx", (unsigned long long)info.st_ino);
        struct strmap_entry *first = strmap_put(&copy->linked, text);
        if (first->extra++)
            return linkat(copy->top, copy->paths.items[first->number], copy->top, path, 0);
        first->number = (int64_t)copy->paths.count;
        strv_add(&copy->paths, path);
        memset(text, 0, sizeof text);
    }
    mode_t mode = info.st_mode & 01777;
    int result =
        S_ISDIR(info.st_mode)   ? copy_dir(copy, from_dir, name, path, mode)
        : S_ISREG(info.st_mode) ? copy_named_file(from_dir, name, copy->top, path, mode)
        : S_ISLNK(info.st_mode)
            ? (readlinkat(from_dir, name, text, sizeof text - 1) < 0 ? -1 : symlinkat(text, copy->top, path))
            : mkfifoat(copy->top, path, mode);
    return result < 0 ? -1
                      : utimensat(copy->top, path, (struct timespec[]){info.st_atim, info.st_mtim},
                                  AT_SYMLINK_NOFOLLOW);
}

int copy_tree(const char *from, int dir, const char *to)
{
    pid_t pid = helper_fork((struct spawn){{0, 1, 2}, .kept = {dir}});
    if (pid < 0)
        return -1;
    if (pid) {
        int code = helper_wait(pid);
        errno = code > 128 ? EINTR : code;
        return code ? -1 : 0;
    }
    /* In a user namespace the owner can read a file of mode 000, with no change to the image. Where none can
     * be made, the box that comes next says why. */
    if (geteuid())
        enter_user_namespace(open("/proc", O_PATH), (struct ids){geteuid(), getegid()});
    umask(0);
    _exit(copy_entry(&(struct copy){.top = dir}, AT_FDCWD, from, to) < 0 ? errno : 0);
}
