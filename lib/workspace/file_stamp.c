#include "workspace/file_stamp.h"

#include "base/fd.h"
#include "base/path.h"
#include "workspace/entry_set.h"

int read_status(int dir, const char *name, struct statx *info)
{
    int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | (*name ? 0 : AT_EMPTY_PATH);
    return statx(dir, name, flags, STATX_BASIC_STATS | STATX_MNT_ID, info);
}

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * SECOND + time.tv_nsec;
}

int64_t tick_end(const struct statx *info)
{
    return (int64_t)(nanoseconds(info->stx_ctime) + (info->stx_ctime.tv_nsec ? 1 : WHOLE_SECONDS_TICK));
}

uint64_t stamp_of(const struct statx *info)
{
    uint64_t file[] = {info->stx_ino, info->stx_size, nanoseconds(info->stx_ctime),
                       nanoseconds(info->stx_mtime)};
    uint64_t dir[] = {info->stx_ino,  info->stx_dev_major, info->stx_dev_minor, info->stx_mnt_id,
                      info->stx_mode, info->stx_uid,       info->stx_gid};
    uint64_t stamp = S_ISDIR(info->stx_mode) ? keyed_hash(dir, sizeof dir) : keyed_hash(file, sizeof file);
    return stamp ? stamp : 1;
}

uint32_t hash_contents(int dir, const char *path, int64_t size)
{
    struct stat info;
    scoped_buf contents = {0};
    scoped_fd fd = open_resolved(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISREG(info.st_mode) ||
        read_all(fd, &contents, (size_t)size) < 0 || contents.len != (size_t)size)
        return 0;
    uint32_t hash = (uint32_t)keyed_hash(contents.data, contents.len);
    return hash ? hash : 1;
}
