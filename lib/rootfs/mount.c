#include "rootfs/mount.h"

#include <stdio.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/units.h"

#define UMOUNT_DETACH 2 /* <sys/mount.h> has it, but clashes with <linux/mount.h> */

int mount_new(const char *type, unsigned flags, const char *const *settings)
{
    scoped_fd context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);
    if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, "source", type, 0) < 0)
        return -1;
    for (; settings && *settings; settings++) {
        scoped_str setting = xstrdup(*settings);
        char *value = setting;
        const char *key = strsep(&value, "=");
        if (syscall(SYS_fsconfig, context, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key, value, 0) <
            0)
            return -1;
    }
    if (syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, flags);
}

int mount_new_tmpfs(const char *mode, int64_t size)
{
    if (!size)
        size = sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE);
    /* Empty files take memory too, about 1 KiB each. */
    scoped_str inodes = xasprintf("nr_inodes=%lld", (long long)MAX(size / KIB, 1024));
    scoped_str bytes = xasprintf("size=%lld", (long long)size);
    scoped_str permissions = xasprintf("mode=%s", mode);
    return mount_new("tmpfs", MOUNT_PLAIN, (const char *[]){bytes, inodes, permissions, NULL});
}

static int add_flags(int mount, unsigned flags, unsigned reach)
{
    struct mount_attr change = {.attr_set = flags};
    return (int)syscall(SYS_mount_setattr, mount, "", AT_EMPTY_PATH | reach, &change, sizeof change);
}

int mount_clone(int dir, const char *path, unsigned flags)
{
    scoped_fd tree = (int)syscall(SYS_open_tree, dir, path,
                                  OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    return tree < 0 || add_flags(tree, flags, AT_RECURSIVE) < 0 ? -1 : fd_take(&tree);
}

int mount_attach(int mount, int dir, const char *path)
{
    return mount < 0 ? -1
                     : (int)syscall(SYS_move_mount, mount, "", dir, path,
                                    MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

int mount_bind(int from_dir, const char *from, int to_dir, const char *to, unsigned flags)
{
    scoped_fd tree = mount_clone(from_dir, from, flags);
    return mount_attach(tree, to_dir, to);
}

int mount_detach(int mount)
{
    /* There may be no /proc by which to name it. */
    scoped_fd before = open(".", O_PATH | O_CLOEXEC);
    int result = fchdir(mount) < 0 ? -1 : (int)syscall(SYS_umount2, ".", UMOUNT_DETACH);
    return before >= 0 && fchdir(before) < 0 ? -1 : result;
}

/* overlayfs gives its own directories mode 0. The disk cap could not measure them, and would have to go by
 * the filesystem's free space, which others use up too. */
static int open_up_work_dirs(int changes)
{
    static const char *const dirs[] = {"work/work", "work/work/incompat", "work/work/incompat/volatile"};
    for (size_t i = 0; i < COUNT(dirs); i++)
        if (fchmodat(changes, dirs[i], 0700, 0) < 0 && errno != ENOENT)
            return -1;
    return 0;
}

/* Paths go by fd, so a comma or colon in them cannot add an option or a layer. */
int mount_new_overlay(const char *lower, int changes, const char *upper, bool is_volatile)
{
    scoped_str beneath = xasprintf("lowerdir=%s", lower);
    scoped_str above = xasprintf("upperdir=%s/%s", fd_link(changes).path, upper);
    scoped_str work = xasprintf("workdir=%s/work", fd_link(changes).path);
    if ((mkdirat(changes, upper, 0755) < 0 && errno != EEXIST) ||
        (mkdirat(changes, "work", 0700) < 0 && errno != EEXIST))
        return -1;
    scoped_fd overlay =
        mount_new("overlay", MOUNT_PLAIN,
                  (const char *[]){beneath, above, work, "userxattr", is_volatile ? "volatile" : NULL, NULL});
    return overlay < 0 || open_up_work_dirs(changes) < 0 ? -1 : fd_take(&overlay);
}

int mount_drop_caches(int mount)
{
    scoped_fd context = (int)syscall(SYS_fspick, mount, "", FSPICK_CLOEXEC | FSPICK_EMPTY_PATH);
    return context < 0 ? -1 : (int)syscall(SYS_fsconfig, context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

int mount_freeze(int mount)
{
    return add_flags(mount, MOUNT_ATTR_RDONLY, 0);
}

int mounts_make_private(void)
{
    return (int)syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL);
}

int mounts_pivot(int root)
{
    /* With "." for both, the old root lands on top of the new one, where it can be detached. */
    if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
        syscall(SYS_umount2, ".", UMOUNT_DETACH) < 0)
        return -1;
    return chdir("/");
}
