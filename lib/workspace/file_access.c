#include "workspace/file_access.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/spelling.h"
#include "workspace/walk.h"
#include "workspace/whole_file.h"

/* The static functions record the cause alone. */

static char *allowed_path(const struct workspace *workspace, const char *given, bool writing)
{
    scoped_str name = name_unspell(given);
    scoped_str path = workspace_path(name);
    const struct protected_name *guard = path ? workspace_guard(workspace, path) : NULL;
    if (guard && guard->protection == PROTECT_HIDDEN)
        return fail_null(
            "%s may hold credentials, and is hidden from boxes; kern-files --allow-protected allows it",
            guard->name);
    if (guard && writing)
        return fail_null(
            "%s is read-only, as a hook there would run on the host; kern-files --allow-protected allows it",
            guard->name);
    return str_take(&path);
}

/* Returns how much it copied, which is `most` unless `from` ends first. */
static int64_t copy(int from, int to, int64_t most)
{
    char chunk[1 << 16];
    int64_t total = 0;
    while (total < most) {
        ssize_t got = read(from, chunk, (size_t)MIN(most - total, (int64_t)sizeof chunk));
        if (got == 0)
            break;
        if (got < 0 && errno == EAGAIN && wait_readable(from, NEVER) > 0)
            continue;
        if (got < 0 || write_all(to, chunk, (size_t)got) < 0)
            return fail("%m");
        total += got;
    }
    return total;
}

static int read_path(const struct workspace *workspace, const char *path, int64_t max_bytes, int to)
{
    struct stat info;
    scoped_fd fd = workspace_open_file(workspace, path, &info);
    if (fd < 0)
        return -1;
    if (max_bytes >= 0 && info.st_size > max_bytes)
        return fail("it has %" PRId64 " bytes, more than the limit of %" PRId64, (int64_t)info.st_size,
                    max_bytes);
    return copy(fd, to, info.st_size) < 0 ? -1 : 0;
}

int file_read(const struct workspace *workspace, const char *given, int64_t max_bytes, int to)
{
    scoped_str path = allowed_path(workspace, given, false);
    return path && read_path(workspace, path, max_bytes, to) == 0
               ? 0
               : fail("read '%.300s': %s", given, last_error());
}

/* Returns whether there is a file to replace. */
static int examine_target(const struct workspace *workspace, const char *path, struct stat *info)
{
    scoped_fd fd = open_resolved(workspace->root, path, O_PATH);
    if (fd < 0 || fstat(fd, info) < 0)
        return errno == ENOENT ? 0 : workspace_lookup_failed();
    return S_ISREG(info->st_mode)
               ? 1
               : fail("it is %s", S_ISDIR(info->st_mode) ? "a directory" : "not a regular file");
}

/* The new file lies there, so that no directory is made until the data is whole. */
static int open_nearest_dir(const struct workspace *workspace, const char *path)
{
    scoped_str parent = path_parent(path);
    int dir;
    while ((dir = open_resolved(workspace->root, parent, O_PATH | O_DIRECTORY)) < 0 && errno == ENOENT &&
           *parent) {
        char *slash = strrchr(parent, '/');
        *(slash ? slash : parent) = '\0';
    }
    return dir;
}

static int write_path(const struct workspace *workspace, const char *path, struct input_end end, int from)
{
    int64_t size = end.size;
    struct stat old;
    int replacing = examine_target(workspace, path, &old);
    if (replacing < 0)
        return -1;
    scoped_fd nearest = open_nearest_dir(workspace, path);
    scoped_whole_file whole = NO_WHOLE_FILE;
    if (nearest < 0 || whole_file_open(&whole, nearest, replacing ? &old : NULL) < 0)
        return workspace_lookup_failed();
    int64_t got = copy(from, whole.fd, size < 0 || size == INT64_MAX ? INT64_MAX : size + 1);
    if (got < 0)
        return -1;
    if (size >= 0 && got != size)
        return fail("the input is %s than --size %" PRId64 ", so nothing was written",
                    got < size ? "shorter" : "longer", size);
    if (end.confirm_fd >= 0 && read(end.confirm_fd, &(char){0}, 1) != 1)
        return fail("no byte came on --confirm-fd %d, so nothing was written", end.confirm_fd);
    scoped_str parent = path_parent(path);
    scoped_fd dir = make_dirs(workspace->root, parent, 0777);
    return dir < 0 || whole_file_publish(&whole, dir, path_base(path)) < 0 ? workspace_lookup_failed() : 0;
}

int file_write(const struct workspace *workspace, const char *given, struct input_end end, int from)
{
    scoped_str path = allowed_path(workspace, given, true);
    if (path && str_in(path_base(given), (const char *[]){"", ".", "..", NULL}))
        return fail("write '%.300s': it names a directory", given);
    return path && write_path(workspace, path, end, from) == 0
               ? 0
               : fail("write '%.300s': %s", given, last_error());
}

struct listing {
    const struct workspace *workspace;
    struct changes *files;
};

static int list_entry(const struct walk_entry *entry, void *context)
{
    const struct listing *listing = context;
    if (workspace_hides(listing->workspace, entry->path, &entry->info))
        return WALK_PRUNE;
    if (S_ISREG(entry->info.st_mode))
        *array_push(listing->files->items, listing->files->count) =
            (struct change){.path = xstrdup(entry->path), .size = entry->info.st_size};
    return 0;
}

int file_list(const struct workspace *workspace, const char *given, struct changes *files)
{
    scoped_str path = allowed_path(workspace, given, false);
    scoped_fd dir = path ? open_resolved(workspace->root, path, O_PATH | O_DIRECTORY) : -1;
    if (path && dir < 0)
        workspace_lookup_failed();
    if (dir < 0)
        return fail("list '%.300s': %s", given, last_error());
    struct walk walk = {workspace->root, list_entry, &(struct listing){workspace, files}, WALK_BUDGET, false};
    walk_tree(&walk, path);
    files->incomplete = walk.incomplete;
    changes_sort(files);
    return 0;
}
