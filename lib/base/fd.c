#include "base/fd.h"

#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/statfs.h>

#include "base/bare.h"
#include "base/clock.h"

DIR *dir_open(int dir, const char *path)
{
    scoped_fd fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (listing)
        fd_take(&fd);
    return listing;
}

struct dirent *dir_next(DIR *dir)
{
    struct dirent *entry = NULL;
    while (dir && (entry = readdir(dir)) && (str_is(entry->d_name, ".") || str_is(entry->d_name, "..")))
        ;
    return entry;
}

int write_all(int fd, const void *data, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t wrote = write(fd, (const char *)data + done, len - done);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return -1;
    }
    return 0;
}

int read_all(int fd, struct buf *into, size_t limit)
{
    char chunk[4096];
    for (size_t total = 0;;) {
        ssize_t got = read(fd, chunk, sizeof chunk);
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return -1;
        total += (size_t)got;
        if (total > limit) {
            errno = EFBIG;
            return -1;
        }
        buf_add(into, chunk, (size_t)got);
        if (got == 0)
            return 0;
    }
}

int read_file(int dir, const char *path, struct buf *into, size_t limit)
{
    scoped_fd fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -1 : read_all(fd, into, limit);
}

ssize_t read_small(int dir, const char *path, char *into, size_t size)
{
    scoped_fd fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, into, size - 1);
    into[got < 0 ? 0 : got] = '\0';
    return got;
}

int write_small(int dir, const char *path, const char *format, ...)
{
    char text[128];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    scoped_fd fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -1 : 0;
}

int create_file(int dir, const char *path, mode_t mode, const void *data, size_t len)
{
    scoped_fd fd = openat(dir, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return fd < 0 || write_all(fd, data, len) < 0 ? -1 : close(fd_take(&fd));
}

struct fd_link fd_link(int fd)
{
    struct fd_link link;
    snprintf(link.path, sizeof link.path, "/proc/self/fd/%d", fd);
    return link;
}

char *fd_path(int fd)
{
    char path[PATH_MAX];
    ssize_t len = readlink(fd_link(fd).path, path, sizeof path);
    return len < 0 ? NULL : xstrndup(path, (size_t)len);
}

long close_others_bare(const int *keep, size_t count)
{
    for (unsigned from = 3;;) {
        unsigned next = UINT_MAX;
        for (size_t i = 0; i < count; i++)
            if (keep[i] >= (int)from && (unsigned)keep[i] < next)
                next = (unsigned)keep[i];
        long result = next > from ? bare_call(SYS_close_range, from, next - 1) : 0;
        if (result < 0 || next == UINT_MAX)
            return result;
        from = next + 1;
    }
}

int close_others(const int *keep, size_t count)
{
    errno = (int)-close_others_bare(keep, count);
    return errno ? -1 : 0;
}

int64_t disk_free(int fd)
{
    struct statfs info;
    return fstatfs(fd, &info) < 0 ? 0 : (int64_t)info.f_bfree * info.f_frsize;
}

int wait_readable(int fd, long long span)
{
    struct timespec time = to_timespec(span);
    return ppoll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, span == NEVER ? NULL : &time, NULL);
}

int lock_named_dir(int dir, const char *path, int how)
{
    scoped_fd fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat held, named;
    if (fd < 0)
        return -1;
    while (flock(fd, how) < 0)
        if (errno != EINTR)
            return -1;
    if (fstat(fd, &held) < 0 || fstatat(dir, path, &named, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    errno = ENOENT;
    return same_file(&held, &named) ? fd_take(&fd) : -1;
}

int lock_file(int dir, const char *path, int how)
{
    scoped_fd fd = openat(dir, path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, how)) < 0 ? -1 : fd_take(&fd);
}

int memory_file(const struct buf *contents)
{
    scoped_fd file = memfd_create("kern", MFD_CLOEXEC);
    return file < 0 || write_all(file, contents->data, contents->len) < 0 || lseek(file, 0, SEEK_SET) < 0
               ? -1
               : fd_take(&file);
}

int copy_rest(int from, int to)
{
    /* The first shares the blocks where it can, but does not work between all filesystems. */
    ssize_t moved;
    while ((moved = copy_file_range(from, NULL, to, NULL, INT_MAX, 0)) > 0 ||
           (moved < 0 && (moved = sendfile(to, from, NULL, INT_MAX)) > 0))
        continue;
    return (int)moved;
}
