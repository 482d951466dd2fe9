#include "workspace/walk.h"

#include <limits.h>

#include "base/fd.h"
#include "base/name_reader.h"
#include "base/path.h"

struct position {
    struct walk *walk;
    struct strv pending; /* directories, each opened from the root: one moved away is never followed out */
    int64_t spent;
    char *path; /* of the entry at hand */
};

static bool over_budget(const struct position *at)
{
    return at->walk->budget && at->spent > at->walk->budget;
}

static int pass_over(struct walk *walk, const char *path)
{
    if (is_missing(errno))
        return 0;
    if (!walk->incomplete)
        (void)fail_because(errno, "read %.300s: %s", *path ? path : "the workspace",
                           errno == E2BIG ? "the workspace has too many entries" : strerror(errno));
    walk->incomplete = true;
    return 0;
}

static int visit_name(struct position *at, int dir, size_t prefix, const char *name)
{
    size_t len = prefix + strlen(name);
    at->spent += (int64_t)len + WALK_ENTRY_COST;
    if (len >= PATH_MAX || over_budget(at)) {
        at->path[prefix] = '\0';
        errno = len >= PATH_MAX ? ENAMETOOLONG : E2BIG;
        return pass_over(at->walk, at->path);
    }
    memcpy(at->path + prefix, name, len - prefix + 1);
    struct walk_entry entry = {.path = at->path, .dir = dir, .name = name};
    if (fstatat(dir, name, &entry.info, AT_SYMLINK_NOFOLLOW) < 0)
        return pass_over(at->walk, at->path);
    int result = at->walk->visit(&entry, at->walk->context);
    if (result == 0 && S_ISDIR(entry.info.st_mode))
        strv_add(&at->pending, at->path);
    return result < 0 ? -1 : 0;
}

static int visit_dir(struct position *at, const char *path)
{
    scoped_fd dir = open_resolved(at->walk->root, path, O_RDONLY | O_DIRECTORY);
    if (dir < 0)
        return pass_over(at->walk, path);
    size_t prefix = strlen(path);
    memcpy(at->path, path, prefix);
    if (prefix)
        at->path[prefix++] = '/';
    struct name_reader reader;
    name_reader_start(&reader, dir);
    for (const char *name; !over_budget(at) && (name = name_reader_next(&reader));)
        if (visit_name(at, dir, prefix, name) < 0)
            return -1;
    return reader.failed ? pass_over(at->walk, path) : 0;
}

int walk_tree(struct walk *walk, const char *start)
{
    char path[PATH_MAX + 1];
    struct position at = {.walk = walk, .path = path};
    int result = visit_dir(&at, start);
    for (size_t i = 0; result == 0 && i < at.pending.count && !over_budget(&at); i++)
        result = visit_dir(&at, at.pending.items[i]);
    strv_free(&at.pending);
    return result;
}
