#include "workspace/file_access.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "workspace/file_path.h"
#include "workspace/own_proc.h"
#include "workspace/walk.h"
#include "workspace/whole_file.h"

#define UNSIZED_MAX (64 * MIB)

/* The static functions record the cause alone. */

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

/* A file of /proc claims to be empty, so only reading it tells its size. */
static int open_sized(const struct workspace *workspace, const char *path, struct stat *info)
{
    scoped_buf text = {0};
    scoped_fd fd = workspace_open_file(workspace, path, info);
    if (fd < 0 || info->st_size || !workspace->in_box)
        return fd_take(&fd);
    int held = read_all(fd, &text, UNSIZED_MAX) < 0 ? -1 : memory_file(&text);
    info->st_size = (off_t)text.len;
    return held < 0 ? fail("%m") : held;
}

static int read_path(const struct workspace *workspace, const char *path, struct read_bounds bounds, int to)
{
    struct stat info;
    scoped_fd fd = open_sized(workspace, path, &info);
    if (fd < 0)
        return -1;
    if (bounds.max_bytes >= 0 && info.st_size > bounds.max_bytes)
        return fail_because(EFBIG, "it has %" PRId64 " bytes, more than the limit of %" PRId64,
                            (int64_t)info.st_size, bounds.max_bytes);
    if (bounds.first_line > 1 || bounds.lines >= 0)
        return copy_lines(fd, to, info.st_size, bounds);
    return copy(fd, to, info.st_size) < 0 ? -1 : 0;
}

int file_read(const struct workspace *workspace, const char *given, struct read_bounds bounds, int to)
{
    scoped_str path = file_path(workspace, given, TO_READ);
    return path && read_path(workspace, path, bounds, to) == 0
               ? 0
               : fail_explained("read '%.300s': %s", given, last_error());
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

static int take_input(int from, int to, struct input_end end)
{
    int64_t size = end.size, got = copy(from, to, size < 0 || size == INT64_MAX ? INT64_MAX : size + 1);
    if (got < 0)
        return -1;
    if (size >= 0 && got != size)
        return fail("the input is %s than --size %" PRId64 ", so nothing was written",
                    got < size ? "shorter" : "longer", size);
    if (end.confirm_fd >= 0 && read(end.confirm_fd, &(char){0}, 1) != 1)
        return fail("no byte came on --confirm-fd %d, so nothing was written", end.confirm_fd);
    return 0;
}

/* The input is held back until it is whole, so that a writer that dies still changes nothing. */
static int write_in_place(int found, const struct stat *old, struct input_end end, int from)
{
    scoped_fd file = own_fd_reopen(found, O_WRONLY | O_NONBLOCK);
    scoped_fd held = file < 0 ? -1 : memory_file(&(struct buf){0});
    if (held < 0)
        return fail("%m");
    if (take_input(from, held, end) < 0)
        return -1;
    /* This fails for another user's file, from which the kernel takes those bits as it is truncated. */
    if (old->st_mode & (S_ISUID | S_ISGID))
        fchmod(file, old->st_mode & 0777);
    return ftruncate(file, 0) < 0 || lseek(held, 0, SEEK_SET) < 0 || copy_rest(held, file) < 0 ||
                   close(fd_take(&file)) < 0
               ? fail("%m")
               : 0;
}

static int write_path(const struct workspace *workspace, const char *path, struct input_end end, int from)
{
    struct stat old;
    scoped_fd found = open_resolved(workspace->root, path, O_PATH);
    bool replacing = found >= 0;
    if (replacing ? fstat(found, &old) < 0 : errno != ENOENT)
        return workspace_lookup_failed();
    if (replacing && !S_ISREG(old.st_mode))
        return workspace_not_regular(&old);
    /* Replacing a file takes only a right to its directory, but the code's own write would be refused. */
    if (replacing && workspace->in_box && faccessat(workspace->root, path, W_OK, 0) < 0)
        return fail("%m");
    scoped_fd nearest = open_nearest_dir(workspace, path);
    if (nearest < 0)
        return workspace_lookup_failed();
    /* A box can write to a file that it cannot replace, such as one that is a volume by itself. */
    if (replacing && workspace->in_box && (is_mount_point(found, "") || faccessat(nearest, ".", W_OK, 0) < 0))
        return write_in_place(found, &old, end, from);
    scoped_whole_file whole = NO_WHOLE_FILE;
    if (whole_file_open(&whole, nearest, replacing ? &old : NULL) < 0)
        return workspace_lookup_failed();
    if (take_input(from, whole.fd, end) < 0)
        return -1;
    scoped_str parent = path_parent(path);
    scoped_fd dir = make_dirs(workspace->root, parent, 0777);
    return dir < 0 || whole_file_publish(&whole, dir, path_base(path)) < 0 ? workspace_lookup_failed() : 0;
}

int file_write(const struct workspace *workspace, const char *given, struct input_end end, int from)
{
    scoped_str path = file_path(workspace, given, TO_WRITE);
    if (path && str_in(path_base(given), (const char *[]){"", ".", "..", NULL}))
        return fail_because(EISDIR, "write '%.300s': it names a directory", given);
    return path && write_path(workspace, path, end, from) == 0
               ? 0
               : fail_explained("write '%.300s': %s", given, last_error());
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
        return errno == EFBIG ? fail_because(EFBIG, "it is larger than %s; change it with a program",
                                             size_label(EDITED_MAX).text)
                              : fail("%m");
    int count = replace_text(&text, replacement);
    scoped_fd new = count < 0 ? -1 : memory_file(&text);
    if (new < 0)
        return count < 0 ? -1 : fail("%m");
    return write_path(workspace, path, (struct input_end){-1, -1}, new) < 0 ? -1 : count;
}

int file_edit(const struct workspace *workspace, const char *given, const struct replacement *replacement)
{
    scoped_str path = file_path(workspace, given, TO_WRITE);
    int count = path ? edit_path(workspace, path, replacement) : -1;
    return count < 0 ? fail_explained("edit '%.300s': %s", given, last_error()) : count;
}

struct listing {
    const struct workspace *workspace;
    const char *dir;
    struct changes *files;
};

static int list_entry(const struct walk_entry *entry, void *context)
{
    const struct listing *listing = context;
    const struct guard *cover = workspace_cover(listing->workspace, entry->path, &entry->info);
    if ((cover && !guard_has_stand_in(cover)) || file_path_is_the_readers(listing->workspace, entry->path))
        return WALK_PRUNE;
    if (S_ISREG(entry->info.st_mode))
        *array_push(listing->files->items, listing->files->count) =
            (struct change){.path = file_path_shown(listing->workspace, listing->dir, entry->path),
                            .size = cover ? (int64_t)cover->text.len : entry->info.st_size};
    return 0;
}

int file_list(const struct workspace *workspace, const char *given, struct changes *files)
{
    scoped_str path = file_path(workspace, given, TO_READ);
    scoped_fd dir = path ? open_resolved(workspace->root, path, O_PATH | O_DIRECTORY) : -1;
    if (path && dir < 0)
        workspace_lookup_failed();
    if (dir < 0)
        return fail_explained("list '%.300s': %s", given, last_error());
    struct walk walk = {workspace->root, list_entry, &(struct listing){workspace, path, files}, WALK_BUDGET,
                        false};
    walk_tree(&walk, path);
    files->incomplete = walk.incomplete;
    changes_sort(files);
    return 0;
}
