/* File descriptors and whole small files. These return -1 with errno set and record no message. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mem.h"

/* What musl 1.2.5 lacks. */
#ifndef STATX_MNT_ID
#define STATX_MNT_ID 0x1000U
#define STATX_ATTR_MOUNT_ROOT 0x2000
#define stx_mnt_id __pad1[0]
#endif
#ifndef TEMP_FAILURE_RETRY
#define TEMP_FAILURE_RETRY(call)                                                                             \
    ({                                                                                                       \
        long result_;                                                                                        \
        while ((result_ = (call)) == -1 && errno == EINTR) {                                                 \
        }                                                                                                    \
        result_;                                                                                             \
    })
#endif

static inline void fd_drop(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}
#define scoped_fd __attribute__((cleanup(fd_drop))) int

/* Ends the scope's ownership of an fd. */
static inline int fd_take(int *fd)
{
    int kept = *fd;
    *fd = -1;
    return kept;
}

static inline void dir_drop(DIR **dir)
{
    int saved = errno;
    if (*dir)
        closedir(*dir);
    errno = saved;
}
#define scoped_dir __attribute__((cleanup(dir_drop))) DIR *

static inline bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Opens a directory for listing, without following a last symlink. */
DIR *dir_open(int dir, const char *path);
/* The next entry other than "." and "..". `dir` may be NULL. */
struct dirent *dir_next(DIR *dir);

/* Waits out a full non-blocking fd. */
int write_all(int fd, const void *data, size_t len);
/* Appends the rest of `fd`. More than `limit` bytes is EFBIG. */
int read_all(int fd, struct buf *into, size_t limit);
/* Copies the rest of one regular file to another. */
int copy_rest(int from, int to);
int read_file(int dir, const char *path, struct buf *into, size_t limit);
/* One read of a kernel file, NUL-terminated. Returns its length. */
ssize_t read_small(int dir, const char *path, char *into, size_t size);
/* One write to a kernel file that exists. */
printf_like(3) int write_small(int dir, const char *path, const char *format, ...);
/* Makes a file that does not exist yet. */
int create_file(int dir, const char *path, mode_t mode, const void *data, size_t len);

/* These two return an fd that holds a lock; `how` is as for flock(2). The first fails with ENOENT if the
 * directory was removed before the lock was had. The second makes the file if it is missing. */
int lock_named_dir(int dir, const char *path, int how);
int lock_file(int dir, const char *path, int how);
/* A file with no name that holds those bytes, open at its start. */
int memory_file(const struct buf *contents);

/* "/proc/self/fd/N", for the calls that take no fd. */
struct fd_link {
    char path[32];
};
struct fd_link fd_link(int fd);
/* Where an open file is, with every symlink resolved. */
char *fd_path(int fd);

/* Closes every fd from 3 up, except the `count` in `keep`. */
int close_others(const int *keep, size_t count);
/* The same by the rules of bare.h. */
long close_others_bare(const int *keep, size_t count);
/* The free bytes of the filesystem that holds an open file, or 0. */
int64_t disk_free(int fd);
/* Waits until `fd` is readable or closed. Returns 0 when the span is over first. */
int wait_readable(int fd, long long span);
