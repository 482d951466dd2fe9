#include "broker/caller.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/ioctl.h>

#include "base/path.h"

int caller_process(struct caller *caller)
{
    char place[32];
    if (caller->process >= 0)
        return caller->process;
    snprintf(place, sizeof place, "/proc/%u", caller->notice->pid);
    scoped_fd process = open(place, O_PATH | O_CLOEXEC);
    /* While the call is waiting, the pid is no other process's. */
    if (process < 0 || ioctl(caller->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &caller->notice->id) < 0)
        return errno = EPERM, -1;
    return caller->process = fd_take(&process);
}

/* It stops short at the end of a mapping. */
static ssize_t read_memory(struct caller *caller, uint64_t address, void *into, size_t size)
{
    scoped_fd memory = openat(caller_process(caller), "mem", O_RDONLY | O_CLOEXEC);
    ssize_t got = memory < 0 ? -1 : pread(memory, into, size, (off_t)address);
    errno = memory < 0 ? EPERM : EFAULT;
    return got;
}

int caller_read(struct caller *caller, uint64_t address, void *into, size_t size)
{
    return !size || read_memory(caller, address, into, size) == (ssize_t)size ? 0 : -1;
}

int caller_write(struct caller *caller, uint64_t address, const void *from, size_t size)
{
    scoped_fd memory = openat(caller_process(caller), "mem", O_WRONLY | O_CLOEXEC);
    bool is_written = memory >= 0 && pwrite(memory, from, size, (off_t)address) == (ssize_t)size;
    errno = memory < 0 ? EPERM : EFAULT;
    return is_written ? 0 : -1;
}

int caller_read_text(struct caller *caller, uint64_t address, char *into, size_t size)
{
    ssize_t got = read_memory(caller, address, into, size);
    if (got == (ssize_t)size)
        errno = ENAMETOOLONG;
    return got > 0 && memchr(into, '\0', (size_t)got) ? 0 : -1;
}

long caller_fd_fact(struct caller *caller, int fd, const char *key, int base)
{
    char name[32], text[1024];
    snprintf(name, sizeof name, "fdinfo/%d", fd);
    const char *line =
        read_small(caller_process(caller), name, text, sizeof text) > 0 ? strstr(text, key) : NULL;
    return line ? strtol(line + strlen(key), NULL, base) : (errno = EBADF, -1);
}

/* Through the box's own mounts, so that what is read-only or hidden there is so here. */
int caller_find(struct caller *caller, int at, const char *path, bool follows)
{
    char start[PATH_MAX] = "";
    int process = caller_process(caller);
    if (process < 0)
        return -1;
    /* That is how a C library changes a mode without following a symlink. */
    const char *number = str_after(path, "/proc/self/fd/") ?: str_after(path, "/dev/fd/");
    bool names_fd = number && *number && !number[strspn(number, "0123456789")];
    scoped_str link = names_fd         ? xasprintf("fd/%s", number)
                      : at == AT_FDCWD ? xstrdup("cwd")
                                       : xasprintf("fd/%d", at);
    int flags = O_PATH | (follows ? 0 : O_NOFOLLOW);
    /* Under Landlock the root is this process's too, so a relative path needs no detour by way of that. */
    if (names_fd || !*path || (*path != '/' && caller->broker->is_landlock)) {
        scoped_fd first = openat(process, link, O_PATH | O_CLOEXEC);
        if (first < 0)
            return errno = errno == EACCES ? EPERM : errno == ENOENT && !names_fd ? EBADF : errno, -1;
        /* A link in /proc/self would lead to this process's own files. */
        return names_fd || !*path ? fd_take(&first)
                                  : open_restricted(first, path, flags, RESOLVE_NO_MAGICLINKS);
    }
    scoped_fd root = openat(process, "root", O_PATH | O_CLOEXEC);
    if (root < 0 || (*path != '/' && readlinkat(process, link, start, sizeof start - 1) < 0))
        return errno = root >= 0 && errno == ENOENT ? EBADF : EPERM, -1;
    scoped_str whole = xasprintf("%s/%s", start, path);
    return open_in_root(root, whole, flags);
}

int caller_give(const struct caller *caller, int fd, int place, int flags)
{
    struct seccomp_notif_addfd gift = {caller->notice->id, place < 0 ? 0 : SECCOMP_ADDFD_FLAG_SETFD,
                                       (unsigned)fd, place < 0 ? 0 : (unsigned)place,
                                       (unsigned)flags & O_CLOEXEC};
    return ioctl(caller->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
}

bool caller_may_change(const struct caller *caller, int file)
{
    struct stat info;
    scoped_str path = fd_path(file);
    const struct strv *writable = &caller->broker->writable;
    for (size_t i = 0; path && i < writable->count; i++)
        if (path_within(path, writable->items[i]))
            return true;
    return path && str_after(path, "/memfd:") && fstat(file, &info) == 0 && !info.st_nlink;
}

long caller_act_as(struct caller *caller, long (*act)(struct caller *caller, void *context), void *context)
{
    cap_t own = cap_get_proc(), none = cap_dup(own);
    long result =
        cap_clear_flag(none, CAP_EFFECTIVE) == 0 && cap_set_proc(none) == 0 ? act(caller, context) : -EPERM;
    cap_set_proc(own);
    cap_free(own);
    cap_free(none);
    return result;
}
