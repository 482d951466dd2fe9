#include "workspace/file_entries.h"

#include <inttypes.h>
#include <limits.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/json.h"
#include "base/mountinfo.h"
#include "base/name_reader.h"
#include "base/path.h"
#include "base/spelling.h"
#include "base/units.h"
#include "workspace/file_path.h"
#include "workspace/own_proc.h"

/* The static functions record the cause alone. */

enum {
    SYMLINKS_MAX = 40
};

struct entry {
    struct stat info;
    char target[PATH_MAX]; /* "" unless it is a symlink whose text can be read */
};

/* Returns 0 for an entry that is hidden, and sets errno. `name` may be "", for `dir` itself. */
static int examine(const struct workspace *workspace, const char *path, int dir, const char *name,
                   struct entry *entry)
{
    if (fstatat(dir, name, &entry->info, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    ssize_t len = S_ISLNK(entry->info.st_mode) ? readlinkat(dir, name, entry->target, PATH_MAX - 1) : 0;
    entry->target[len < 0 ? 0 : len] = '\0';
    const struct guard *cover = workspace_cover(workspace, path, &entry->info);
    if (cover)
        entry->info.st_size = (off_t)cover->text.len;
    return !cover || guard_has_stand_in(cover);
}

static int examine_path(const struct workspace *workspace, const char *path, struct entry *entry)
{
    scoped_fd found = open_resolved(workspace->root, path, O_PATH | O_NOFOLLOW);
    return found < 0 || examine(workspace, path, found, "", entry) < 0 ? workspace_lookup_failed() : 0;
}

static void put_seconds(struct json_out *out, const char *key, struct timespec time)
{
    /* Before 1970 the nanoseconds still count forwards. */
    bool borrows = time.tv_sec < 0 && time.tv_nsec;
    scoped_str text = xasprintf("%s%" PRId64 ".%09" PRId64, borrows ? "-" : "",
                                (int64_t)(borrows ? -(time.tv_sec + 1) : time.tv_sec),
                                (int64_t)(borrows ? SECOND - time.tv_nsec : time.tv_nsec));
    json_put_value(out, key, &(struct json){.type = JSON_NUMBER, .text = text, .len = strlen(text)});
}

static void add_line(struct buf *lines, const struct workspace *workspace, const char *asked,
                     const char *path, const struct entry *entry)
{
    mode_t mode = entry->info.st_mode;
    scoped_str shown = file_path_shown(workspace, asked, path);
    scoped_str spelled = name_spell(shown, false);
    scoped_str target = *entry->target ? name_spell(entry->target, false) : NULL;
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_text(out, "path", spelled);
    json_put_text(out, "name", path_base(spelled));
    json_put_text(out, "type",
                  S_ISREG(mode)   ? "file"
                  : S_ISDIR(mode) ? "dir"
                  : S_ISLNK(mode) ? "symlink"
                                  : "other");
    json_put_int(out, "size", entry->info.st_size);
    json_put_int(out, "mode", mode & 07777);
    put_seconds(out, "mtime", entry->info.st_mtim);
    json_put_text(out, "target", target);
    json_close_object(out);
    scoped_str line = json_end(out);
    buf_add(lines, line, strlen(line));
}

/* Gives a symlink the status of what it leads to, if anything is there. */
static int follow(const struct workspace *workspace, const char *path, struct entry *link)
{
    struct entry reached = *link;
    scoped_str at = xstrdup(path);
    for (int links = 0; S_ISLNK(reached.info.st_mode); links++) {
        if (links == SYMLINKS_MAX)
            return fail_because(ELOOP, "its symlinks form a loop");
        char *next = file_path_behind(workspace, at, reached.target);
        free(at);
        if (!(at = next) || examine_path(workspace, at, &reached) < 0)
            return error_recorded()->cause == ENOENT || error_recorded()->cause == ENOTDIR ? 0 : -1;
    }
    link->info = reached.info;
    return 0;
}

static int stat_path(const struct workspace *workspace, const char *path, int to)
{
    struct entry entry = {0};
    scoped_buf line = {0};
    if (examine_path(workspace, path, &entry) < 0 || (*entry.target && follow(workspace, path, &entry) < 0))
        return -1;
    add_line(&line, workspace, path, path, &entry);
    return write_all(to, line.data, line.len) < 0 ? fail("%m") : 0;
}

int file_stat(const struct workspace *workspace, const char *given, int to)
{
    scoped_str path = file_path(workspace, given, TO_EXAMINE);
    return path && stat_path(workspace, path, to) == 0
               ? 0
               : fail_explained("stat '%.300s': %s", given, last_error());
}

static int list_dir(const struct workspace *workspace, const char *path, int to)
{
    scoped_fd dir = open_resolved(workspace->root, path, O_RDONLY | O_DIRECTORY);
    if (dir < 0)
        return workspace_lookup_failed();
    scoped_strv names = {0};
    struct name_reader reader;
    name_reader_start(&reader, dir);
    for (const char *name; (name = name_reader_next(&reader));)
        strv_add(&names, name);
    if (reader.failed)
        return fail("%m");
    strv_sort(&names);
    scoped_buf lines = {0};
    for (size_t i = 0; i < names.count; i++) {
        struct entry entry;
        scoped_str below = path_join(path, names.items[i]);
        /* A directory that changes while it is read can give a name twice, or one that is gone by now. */
        int shown = i && str_is(names.items[i], names.items[i - 1])
                        ? 0
                        : examine(workspace, below, dir, names.items[i], &entry);
        if (shown < 0 && errno != ENOENT)
            return fail("%m");
        if (shown > 0)
            add_line(&lines, workspace, path, below, &entry);
    }
    return write_all(to, lines.data, lines.len) < 0 ? fail("%m") : 0;
}

int file_dir(const struct workspace *workspace, const char *given, int to)
{
    scoped_str path = file_path(workspace, given, TO_READ);
    return path && list_dir(workspace, path, to) == 0
               ? 0
               : fail_explained("list '%.300s': %s", given, last_error());
}

static int print_resolved(const char *path, int to)
{
    scoped_str spelled = name_spell(path, true);
    scoped_str line = xasprintf("/%s\n", spelled);
    return write_all(to, line, strlen(line)) < 0 ? fail("%m") : 0;
}

int file_realpath(const struct workspace *workspace, const char *given, int to)
{
    scoped_str path =
        workspace->in_box
            ? file_path(workspace, given, TO_READ)
            : fail_null("symlinks are followed only in a lasting sandbox; open one with persist");
    return path && print_resolved(path, to) == 0
               ? 0
               : fail_explained("resolve '%.300s': %s", given, last_error());
}

static int make_dir(const struct workspace *workspace, const char *path)
{
    scoped_fd dir = make_dirs(workspace->root, path, 0777);
    if (dir >= 0 || errno != ENOTDIR)
        return dir < 0 ? workspace_lookup_failed() : 0;
    scoped_fd other = open_resolved(workspace->root, path, O_PATH);
    return other < 0 ? workspace_lookup_failed()
                     : fail_because(EEXIST, "a file of that name exists; remove it first");
}

int file_make_dir(const struct workspace *workspace, const char *given)
{
    scoped_str path = file_path(workspace, given, TO_WRITE);
    return path && make_dir(workspace, path) == 0
               ? 0
               : fail_explained("make the directory '%.300s': %s", given, last_error());
}

/* By inode, as a filesystem may know a directory by more than one name. */
static int check_no_guard_within(const struct workspace *workspace, const struct stat *top)
{
    each_item (guard, &workspace->guards) {
        struct stat info;
        scoped_buf prefix = {0};
        while (path_next_prefix(guard->path, &prefix))
            if (fstatat(workspace->root, prefix.data, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
                same_file(&info, top))
                return file_path_refuse(guard);
    }
    return 0;
}

static int refuse_mount(const char *point)
{
    return fail_because(
        EBUSY,
        "%.300s is a mount, such as a volume or a protected file; remove what is beside it, name by name",
        point);
}

/* A walk would miss the pins that hold a box's guarded symlinks, as those lie out of sight. */
static int check_no_mount_within(const struct workspace *workspace, const char *path)
{
    scoped_buf table = {0};
    scoped_fd file = own_proc_open("mountinfo", O_RDONLY);
    if (file < 0 || read_all(file, &table, 64 * MIB) < 0)
        return fail("read the table of mounts: %s", strerror(errno));
    scoped_str top = path_join(workspace->path, path);
    struct mount_line line;
    for (char *cursor = table.data; mountinfo_next(&cursor, &line);)
        if (path_within(line.point, top))
            return refuse_mount(line.point);
    return 0;
}

static int remove_path(const struct workspace *workspace, const char *path)
{
    struct stat info;
    const char *name = path_base(path);
    scoped_str parent = path_parent(path);
    scoped_fd dir = open_resolved(workspace->root, parent, O_PATH | O_DIRECTORY);
    if (dir < 0 || fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return workspace_lookup_failed();
    if (check_no_guard_within(workspace, &info) < 0 || check_no_mount_within(workspace, path) < 0)
        return -1;
    /* A box may have moved the parent meanwhile. Below the top, remove_tree stops at a mount by itself. */
    if (is_mount_point(dir, name))
        return refuse_mount(name);
    return remove_tree(dir, name) < 0 ? fail("%m") : 0;
}

static int check_removable(const struct workspace *workspace, const char *given, const char *path)
{
    if (path_within(workspace->in_box ?: "", path))
        return fail_because(EACCES, "the workspace itself cannot be removed; name what is in it");
    /* As rm(1) does, since "a/.." is easily typed and takes more than it names. */
    scoped_str trimmed = xstrdup(given);
    for (size_t len = strlen(trimmed); len && trimmed[len - 1] == '/';)
        trimmed[--len] = '\0';
    return str_in(path_base(trimmed), LIST(".", ".."))
               ? fail_because(EINVAL, "it ends in '.' or '..'; give the directory's own name")
               : 0;
}

int file_remove(const struct workspace *workspace, const char *given)
{
    scoped_str path = file_path(workspace, given, TO_REMOVE);
    return path && check_removable(workspace, given, path) == 0 && remove_path(workspace, path) == 0
               ? 0
               : fail_explained("remove '%.300s': %s", given, last_error());
}
