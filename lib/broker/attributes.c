/* The calls that change a file's mode, owner, times, extended attributes or length without opening it, and
 * those that read such an attribute or ask whether it may be written. */
#include <sys/param.h>
#include <sys/xattr.h>
#include <utime.h>

#include "broker/caller.h"

#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

enum {
    NONE = -1,
    NEVER_FOLLOWS = -2,
    XATTR_NAME_ROOM = 256,
    XATTR_VALUE_MAX = 64 << 10
};

/* Each of these gets the file, and the call's arguments from the first that does not name it. */
typedef long action(struct caller *caller, int file, const __u64 *args);

static long change_mode(struct caller *caller, int file, const __u64 *args)
{
    struct stat info;
    mode_t mode = args[0] & 07777;
    if (fstat(file, &info) < 0 || S_ISLNK(info.st_mode))
        return -EOPNOTSUPP;
    /* On a directory the setgid bit only passes on the group. */
    mode_t refused = caller->broker->allows_setid ? 0 : S_ISDIR(info.st_mode) ? S_ISUID : S_ISUID | S_ISGID;
    return mode & refused ? -EPERM : as_answer(chmod(fd_link(file).path, mode));
}

static long change_owner(struct caller *caller, int file, const __u64 *args)
{
    (void)caller;
    return as_answer(fchownat(file, "", (uid_t)args[0], (gid_t)args[1], AT_EMPTY_PATH));
}

static long change_times(struct caller *caller, int file, const __u64 *args)
{
    struct timespec times[2];
    if (args[0] && caller_read(caller, args[0], times, sizeof times) < 0)
        return -errno;
    return as_answer(utimensat(AT_FDCWD, fd_link(file).path, args[0] ? times : NULL, 0));
}

#ifdef SYS_utime
static long change_times_in_microseconds(struct caller *caller, int file, const __u64 *args)
{
    struct timeval times[2];
    if (args[0] && caller_read(caller, args[0], times, sizeof times) < 0)
        return -errno;
    return as_answer(syscall(SYS_utimes, fd_link(file).path, args[0] ? times : NULL));
}

static long change_times_in_seconds(struct caller *caller, int file, const __u64 *args)
{
    struct utimbuf times;
    if (args[0] && caller_read(caller, args[0], &times, sizeof times) < 0)
        return -errno;
    return as_answer(utime(fd_link(file).path, args[0] ? &times : NULL));
}
#endif

static long set_attribute(struct caller *caller, int file, const __u64 *args)
{
    char name[XATTR_NAME_ROOM];
    if (args[2] > XATTR_VALUE_MAX)
        return -E2BIG;
    scoped_str value = xcalloc(args[2] + 1, 1);
    if (caller_read_text(caller, args[0], name, sizeof name) < 0 ||
        caller_read(caller, args[1], value, args[2]) < 0)
        return -errno;
    return as_answer(setxattr(fd_link(file).path, name, value, args[2], (int)args[3]));
}

static long remove_attribute(struct caller *caller, int file, const __u64 *args)
{
    char name[XATTR_NAME_ROOM];
    return as_answer(caller_read_text(caller, args[0], name, sizeof name)
                         ?: removexattr(fd_link(file).path, name));
}

/* A user's attribute is content, such as the address that a file was downloaded from. Any other is status. */
static long get_attribute(struct caller *caller, int file, const __u64 *args)
{
    char name[XATTR_NAME_ROOM];
    size_t room = MIN(args[2], XATTR_VALUE_MAX);
    scoped_str value = xcalloc(room + 1, 1);
    if (caller_read_text(caller, args[0], name, sizeof name) < 0)
        return -errno;
    ssize_t size = getxattr(fd_link(file).path, name, value, room);
    if (size <= 0 || !room)
        return as_answer(size);
    if (str_after(name, "user.") && !caller_may_change(caller, file))
        return -EPERM;
    return caller_write(caller, args[1], value, (size_t)size) < 0 ? -errno : size;
}

static long change_length(struct caller *caller, int file, const __u64 *args)
{
    (void)caller;
    return as_answer(truncate(fd_link(file).path, (off_t)args[0]));
}

/* Programs choose a directory by this answer, as pip does, and the kernel would leave Landlock out of it. */
static long judge_access(struct caller *caller, int file, const __u64 *args)
{
    (void)args;
    struct stat info;
    bool is_plain = fstat(file, &info) == 0 && (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode));
    return is_plain && !caller_may_change(caller, file) ? -EACCES : LET_THROUGH;
}

/* Where each call has its arguments. */
static const struct shape {
    int number;
    action *act;
    int at, path, flags, rest;
} shapes[] = {
    {SYS_fchmod, change_mode, 0, NONE, NONE, 1},
    {SYS_fchmodat, change_mode, 0, 1, NONE, 2},
    {SYS_fchmodat2, change_mode, 0, 1, 3, 2},
    {SYS_fchown, change_owner, 0, NONE, NONE, 1},
    {SYS_fchownat, change_owner, 0, 1, 4, 2},
    {SYS_utimensat, change_times, 0, 1, 3, 2},
    {SYS_setxattr, set_attribute, NONE, 0, NONE, 1},
    {SYS_lsetxattr, set_attribute, NONE, 0, NEVER_FOLLOWS, 1},
    {SYS_fsetxattr, set_attribute, 0, NONE, NONE, 1},
    {SYS_removexattr, remove_attribute, NONE, 0, NONE, 1},
    {SYS_lremovexattr, remove_attribute, NONE, 0, NEVER_FOLLOWS, 1},
    {SYS_fremovexattr, remove_attribute, 0, NONE, NONE, 1},
    {SYS_getxattr, get_attribute, NONE, 0, NONE, 1},
    {SYS_lgetxattr, get_attribute, NONE, 0, NEVER_FOLLOWS, 1},
    {SYS_truncate, change_length, NONE, 0, NONE, 1},
    {SYS_faccessat, judge_access, 0, 1, NONE, 2},
    {SYS_faccessat2, judge_access, 0, 1, 3, 2},
#ifdef SYS_utime
    {SYS_access, judge_access, NONE, 0, NONE, 1},
    {SYS_chmod, change_mode, NONE, 0, NONE, 1},
    {SYS_chown, change_owner, NONE, 0, NONE, 1},
    {SYS_lchown, change_owner, NONE, 0, NEVER_FOLLOWS, 1},
    {SYS_utime, change_times_in_seconds, NONE, 0, NONE, 1},
    {SYS_utimes, change_times_in_microseconds, NONE, 0, NONE, 1},
    {SYS_futimesat, change_times_in_microseconds, 0, 1, NONE, 2},
#endif
};

static int find_file(struct caller *caller, const struct shape *shape)
{
    char path[PATH_MAX] = "";
    const __u64 *args = caller->args;
    int at = shape->at == NONE ? AT_FDCWD : (int)args[shape->at];
    __u64 flags = shape->flags == NEVER_FOLLOWS ? AT_SYMLINK_NOFOLLOW
                  : shape->flags == NONE        ? 0
                                                : args[shape->flags];
    /* To those that set times, a null path stands for the fd itself. */
    bool has_path = shape->path != NONE && (args[shape->path] || at == AT_FDCWD);
    if (has_path && caller_read_text(caller, args[shape->path], path, sizeof path) < 0)
        return -1;
    if (has_path && !*path && !(flags & AT_EMPTY_PATH))
        return errno = ENOENT, -1;
    return caller_find(caller, at, path, !(flags & AT_SYMLINK_NOFOLLOW));
}

static long carry_out(struct caller *caller, void *context)
{
    const struct shape *shape = context;
    scoped_fd file = find_file(caller, shape);
    if (file < 0)
        return shape->act == judge_access ? LET_THROUGH : -errno;
    bool changes = shape->act != get_attribute && shape->act != judge_access;
    /* Any other box's mounts say what it may change. */
    if (caller->broker->is_landlock && changes && !caller_may_change(caller, file))
        return shape->act == change_length ? -EACCES : -EPERM;
    return shape->act(caller, file, caller->args + shape->rest);
}

long answer_on_attributes(struct caller *caller)
{
    for (size_t i = 0; i < COUNT(shapes); i++)
        if (shapes[i].number == caller->number)
            return caller_act_as(caller, carry_out, (void *)&shapes[i]);
    return NOT_MINE;
}
