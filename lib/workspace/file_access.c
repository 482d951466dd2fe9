#include "workspace/file_access.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "workspace/walk.h"
#include "workspace/whole_file.h"

/* The static functions record the cause alone. */

static char *allowed_path(const struct workspace *workspace, const char *given, bool writing)
{
    scoped_str path = workspace_locate(workspace->is_project ? workspace->path : NULL, given);
    const struct guard *guard = path ? workspace_guard(workspace, path) : NULL;
    guard = guard && guard->is.kind != GUARD_LINK ? guard : NULL;
    if (guard && guard_hides(guard) && (writing || !guard_has_stand_in(guard)))
        return fail_null(
            "%.300s may hold credentials, and is hidden from boxes; kern-files --allow-protected allows it",
            guard->path);
    if (path && writing && (guard || workspace_would_gain_git(workspace, path)))
        return fail_null("%.300s is read-only, as a hook there would run on the host; kern-files "
                         "--allow-protected allows it",
                         guard ? guard->path : ".git");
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

static int copy_lines(int from, int to, int64_t size, struct read_bounds bounds)
{
    char chunk[1 << 16];
    int64_t line = 1, end = bounds.lines < 0 ? INT64_MAX : bounds.first_line + bounds.lines;
    for (ssize_t got;
         size > 0 && line < end && (got = read(from, chunk, (size_t)MIN(size, (int64_t)sizeof chunk)));
         size -= got) {
        if (got < 0)
            return fail("%m");
        for (const char *at = chunk, *last = chunk + got; at < last && line < end;) {
            const char *line_end = memchr(at, '\n', (size_t)(last - at)),
                       *next = line_end ? line_end + 1 : last;
            if (line >= bounds.first_line && write_all(to, at, (size_t)(next - at)) < 0)
                return fail("%m");
            line += line_end != NULL;
            at = next;
        }
    }
    return 0;
}

static int read_path(const struct workspace *workspace, const char *path, struct read_bounds bounds, int to)
{
    struct stat info;
    scoped_fd fd = workspace_open_file(workspace, path, &info);
    if (fd < 0)
        return -1;
    if (bounds.max_bytes >= 0 && info.st_size > bounds.max_bytes)
        return fail("it has %" PRId64 " bytes, more than the limit of %" PRId64, (int64_t)info.st_size,
                    bounds.max_bytes);
    if (bounds.first_line > 1 || bounds.lines >= 0)
        return copy_lines(fd, to, info.st_size, bounds);
    return copy(fd, to, info.st_size) < 0 ? -1 : 0;
}

int file_read(const struct workspace *workspace, const char *given, struct read_bounds bounds, int to)
{
    scoped_str path = allowed_path(workspace, given, false);
    return path && read_path(workspace, path, bounds, to) == 0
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

static int edit_path(const struct workspace *workspace, const char *path,
                     const struct replacement *replacement)
{
    struct stat info;
    scoped_buf text = {0};
    scoped_fd old = workspace_open_file(workspace, path, &info);
    if (old < 0)
        return -1;
    if (read_all(old, &text, EDITED_MAX) < 0)
        return errno == EFBIG
                   ? fail("it is larger than %s; change it with a program", size_label(EDITED_MAX).text)
                   : fail("%m");
    int count = replace_text(&text, replacement);
    scoped_fd new = count < 0 ? -1 : memory_file(&text);
    if (new < 0)
        return count < 0 ? -1 : fail("%m");
    return write_path(workspace, path, (struct input_end){-1, -1}, new) < 0 ? -1 : count;
}

int file_edit(const struct workspace *workspace, const char *given, const struct replacement *replacement)
{
    scoped_str path = allowed_path(workspace, given, true);
    int count = path ? edit_path(workspace, path, replacement) : -1;
    return count < 0 ? fail("edit '%.300s': %s", given, last_error()) : count;
}

struct listing {
    const struct workspace *workspace;
    struct changes *files;
};

static int list_entry(const struct walk_entry *entry, void *context)
{
    const struct listing *listing = context;
    const struct guard *cover = workspace_cover(listing->workspace, entry->path, &entry->info);
    if (cover && !guard_has_stand_in(cover))
        return WALK_PRUNE;
    if (S_ISREG(entry->info.st_mode))
        *array_push(listing->files->items, listing->files->count) = (struct change){
            .path = xstrdup(entry->path), .size = cover ? (int64_t)cover->text.len : entry->info.st_size};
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
