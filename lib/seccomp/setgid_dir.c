#include "seccomp/setgid_dir.h"

#include <limits.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/path.h"

#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

struct chmod_call {
    int at;
    uint64_t path; /* an address in the caller, or 0 for `at` itself */
    mode_t mode;
    bool follows;
};

static bool read_call(const struct seccomp_data *data, struct chmod_call *call)
{
    const __u64 *args = data->args;
    if (data->nr == SYS_fchmod)
        *call = (struct chmod_call){(int)args[0], 0, (mode_t)args[1], true};
    else if (data->nr == SYS_fchmodat || data->nr == SYS_fchmodat2)
        *call = (struct chmod_call){(int)args[0], args[1], (mode_t)args[2],
                                    data->nr == SYS_fchmodat || !(args[3] & AT_SYMLINK_NOFOLLOW)};
#ifdef SYS_chmod
    else if (data->nr == SYS_chmod)
        *call = (struct chmod_call){AT_FDCWD, args[0], (mode_t)args[1], true};
#endif
    else
        return false;
    return true;
}

/* Through the box's own mounts, so that what is read-only or hidden there is so here. */
static int open_target(int process, struct chmod_call call)
{
    char path[PATH_MAX] = "", start[PATH_MAX] = "";
    scoped_fd memory = call.path ? openat(process, "mem", O_RDONLY | O_CLOEXEC) : -1;
    if (call.path && pread(memory, path, sizeof path - 1, (off_t)call.path) <= 0)
        return errno = EPERM, -1;
    /* That is how a C library changes a mode without following a symlink. */
    const char *number = str_after(path, "/proc/self/fd/");
    bool names_fd = number && *number && !number[strspn(number, "0123456789")];
    scoped_str link = names_fd              ? xasprintf("fd/%s", number)
                      : call.at == AT_FDCWD ? xstrdup("cwd")
                                            : xasprintf("fd/%d", call.at);
    if (names_fd || (!*path && call.at != AT_FDCWD))
        return openat(process, link, O_PATH | O_CLOEXEC);
    scoped_fd root = openat(process, "root", O_PATH | O_CLOEXEC);
    if (root < 0 || (*path != '/' && readlinkat(process, link, start, sizeof start - 1) < 0))
        return errno = EPERM, -1;
    scoped_str whole = xasprintf("%s/%s", start, path);
    return *path ? open_in_root(root, whole, O_PATH | (call.follows ? 0 : O_NOFOLLOW)) : (errno = ENOENT, -1);
}

/* Returns an errno. */
static int change_mode(int listener, const struct seccomp_notif *notice, struct chmod_call call)
{
    struct stat info;
    scoped_str place = xasprintf("/proc/%u", notice->pid);
    scoped_fd process = open(place, O_PATH | O_CLOEXEC);
    /* While the call is waiting, the pid is no other process's. */
    if ((call.mode & S_ISUID) || process < 0 ||
        ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &notice->id) < 0)
        return EPERM;
    scoped_fd target = open_target(process, call);
    if (target < 0)
        return errno;
    if (fstat(target, &info) < 0 || !S_ISDIR(info.st_mode))
        return EPERM;
    return chmod(fd_link(target).path, call.mode & 07777) < 0 ? errno : 0;
}

bool setgid_dir_answer(int listener, const struct seccomp_notif *call)
{
    struct chmod_call wanted;
    if (!read_call(&call->data, &wanted))
        return false;
    struct seccomp_notif_resp answer = {call->id, .error = -EPERM};
    /* Root could get through directories that are closed to the box. */
    cap_t own = cap_get_proc(), none = cap_dup(own);
    if (cap_clear_flag(none, CAP_EFFECTIVE) == 0 && cap_set_proc(none) == 0)
        answer.error = -change_mode(listener, call, wanted);
    cap_set_proc(own);
    cap_free(own);
    cap_free(none);
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    return true;
}
