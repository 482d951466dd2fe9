#include "draft/covers.h"

#include <stdio.h>

#include "base/fd.h"
#include "base/path.h"

/* Beside the layer, on the same tmpfs. */
#define NEW_COVER "../unfinished"

/* A directory of the layer lends its mode and owner to the merged one. */
static int mirror_dirs(int covers, int folder, const char *path)
{
    scoped_str parent = path_parent(path);
    scoped_buf prefix = {0};
    while (path_next_prefix(parent, &prefix)) {
        struct stat info = {.st_mode = 0755, .st_uid = geteuid(), .st_gid = getegid()}, own;
        fstatat(folder, prefix.data, &info, AT_SYMLINK_NOFOLLOW);
        if (fstatat(covers, prefix.data, &own, 0) == 0 && !S_ISDIR(own.st_mode))
            unlinkat(covers, prefix.data, 0);
        if ((mkdirat(covers, prefix.data, 0700) < 0 && errno != EEXIST) ||
            fchmodat(covers, prefix.data, info.st_mode & 01777, 0) < 0 ||
            (fchownat(covers, prefix.data, info.st_uid, info.st_gid, 0) < 0 && errno != EINVAL))
            return -1;
    }
    return 0;
}

/* To an overlay, the device 0:0 says that there is no such file. */
static int put_cover(int covers, int folder, const struct guard *guard)
{
    errno = EACCES;
    if (!*guard->path || mirror_dirs(covers, folder, guard->path) < 0 || remove_tree(covers, NEW_COVER) < 0 ||
        (guard_has_stand_in(guard)
             ? create_file(covers, NEW_COVER,
                           guard->is.mode & (guard->is.kind == GUARD_TRACKED ? 0555 : 0777), guard->text.data,
                           guard->text.len)
             : mknodat(covers, NEW_COVER, S_IFCHR, 0)) < 0)
        return -1;
    if (renameat(covers, NEW_COVER, covers, guard->path) == 0)
        return 0;
    return remove_tree(covers, guard->path) < 0 ? -1 : renameat(covers, NEW_COVER, covers, guard->path);
}

static void remove_cover(int covers, const char *path)
{
    scoped_str way = xstrdup(path);
    unlinkat(covers, way, 0);
    for (char *slash; (slash = strrchr(way, '/'));) {
        *slash = '\0';
        unlinkat(covers, way, AT_REMOVEDIR); /* unless it holds another */
    }
}

static const struct guard *cover_at(const struct guards *guards, const char *path)
{
    const struct guard *guard = guards_at(guards, path);
    return guard && guard_hides(guard) ? guard : NULL;
}

static uint64_t digest_of(const struct guard *guard)
{
    return guard ? guards_stir(0, &(struct guards){(struct guard *)guard, 1, false}) : 0;
}

int covers_update(int covers, int folder, const struct guards *before, const struct guards *guards)
{
    each_item (guard, guards)
        if (guard_hides(guard) && digest_of(guard) != digest_of(cover_at(before, guard->path)) &&
            put_cover(covers, folder, guard) < 0)
            return -1;
    each_item (guard, before)
        if (guard_hides(guard) && !cover_at(guards, guard->path))
            remove_cover(covers, guard->path);
    return 0;
}
