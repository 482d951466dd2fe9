/* Reads and checks a whole archive into a staging directory, and only then moves it into place. */
#include <signal.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/strmap.h"
#include "base/units.h"
#include "image/layer_stream.h"
#include "workspace/snapshot.h"
#include "workspace/staging.h"
#include "workspace/walk.h"

enum {
    TAR_BLOCK = 512,
    TAR_MAGIC_AT = 257
};

struct restorer {
    const struct workspace *workspace;
    struct staging *staging;
    struct archive *tar;
    struct strmap index;    /* of each path among the members, plus one */
    struct strmap left_out; /* paths */
    size_t numbers;
    int64_t max_size, size, spent;
    struct omissions omissions;
};

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

/* They are blocked, so that a stop leaves neither a staging directory nor half a restore. */
static int check_not_stopped(void)
{
    sigset_t pending;
    struct sigaction action;
    sigpending(&pending);
    for (size_t i = 0; i < COUNT(stop_signals); i++)
        if (sigismember(&pending, stop_signals[i]) && sigaction(stop_signals[i], NULL, &action) == 0 &&
            action.sa_handler != SIG_IGN)
            return fail("stopped by a signal");
    return 0;
}

static struct member *find_member(const struct restorer *restorer, const char *path)
{
    const struct strmap_entry *slot = strmap_find(&restorer->index, path);
    return slot ? &restorer->staging->members[slot->number - 1] : NULL;
}

static int spend(struct restorer *restorer, const char *path)
{
    restorer->spent += (int64_t)strlen(path) + WALK_ENTRY_COST;
    return restorer->spent > WALK_BUDGET ? fail("the archive has too many members") : check_not_stopped();
}

static struct member *add_member(struct restorer *restorer, const char *path)
{
    struct member *member = array_push(restorer->staging->members, restorer->staging->count);
    strmap_put(&restorer->index, path)->number = (int64_t)restorer->staging->count;
    member->path = xstrdup(path);
    return member;
}

static int add_parents(struct restorer *restorer, const char *path)
{
    scoped_str parent = path_parent(path);
    const struct member *direct = find_member(restorer, parent);
    if (direct && S_ISDIR(direct->mode))
        return 0;
    scoped_buf prefix = {0};
    while (path_next_prefix(parent, &prefix)) {
        struct member *member = find_member(restorer, prefix.data);
        if (member && !S_ISDIR(member->mode))
            return fail("it lies beneath %.300s, which is no directory", prefix.data);
        if (member)
            continue;
        if (spend(restorer, prefix.data) < 0)
            return -1;
        member = add_member(restorer, prefix.data);
        member->mode = S_IFDIR;
        member->implied = true;
    }
    return 0;
}

static int stage_contents(const struct restorer *restorer, int fd, int64_t size)
{
    const void *data;
    size_t len;
    la_int64_t offset;
    int result;
    while ((result = libarchive.read_data_block(restorer->tar, &data, &len, &offset)) == ARCHIVE_OK) {
        if (check_not_stopped() < 0)
            return -1;
        if (offset < 0 || offset > size || (int64_t)len > size - offset)
            return fail("it holds more than its stated size");
        if (lseek(fd, offset, SEEK_SET) < 0 || write_all(fd, data, len) < 0)
            return fail("%m");
    }
    if (result != ARCHIVE_EOF)
        return tar_failed(restorer->tar);
    return ftruncate(fd, size) < 0 ? fail("%m") : 0; /* it may end in a hole */
}

static int stage_file(struct restorer *restorer, const struct member *member, int64_t size)
{
    if (size < 0 || size > restorer->max_size - restorer->size)
        return fail_because(EFBIG, "the files add up to more than %s; kern-files --max-size raises that",
                            size_label(restorer->max_size).text);
    restorer->size += size;
    scoped_fd fd = openat(restorer->staging->dir, staged_name(member->number).text,
                          O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail("%m");
    if (stage_contents(restorer, fd, size) < 0)
        return -1;
    return fchmod(fd, member->mode & 07777) < 0 ||
                   futimens(fd, (struct timespec[]){member->mtime, member->mtime}) < 0 ||
                   close(fd_take(&fd)) < 0
               ? fail("%m")
               : 0;
}

static int stage_symlink(const struct restorer *restorer, const struct member *member, const char *text)
{
    scoped_str target = workspace_link_target(member->path, text);
    struct staged_name name = staged_name(member->number);
    return symlinkat(target, restorer->staging->dir, name.text) < 0 ||
                   utimensat(restorer->staging->dir, name.text,
                             (struct timespec[]){member->mtime, member->mtime}, AT_SYMLINK_NOFOLLOW) < 0
               ? fail("%m")
               : 0;
}

static int stage_hard_link(const struct restorer *restorer, struct member *member, const char *target)
{
    scoped_str path = workspace_path(target);
    const struct member *first = path ? find_member(restorer, path) : NULL;
    if (!first || !S_ISREG(first->mode))
        return fail("it is a hard link to '%.300s', which is no earlier file of the archive", target);
    member->mode = first->mode;
    int dir = restorer->staging->dir;
    return linkat(dir, staged_name(first->number).text, dir, staged_name(member->number).text, 0) < 0
               ? fail("%m")
               : 0;
}

static int stage(struct restorer *restorer, struct member *member, struct archive_entry *entry)
{
    if (libarchive.entry_hardlink(entry))
        return stage_hard_link(restorer, member, libarchive.entry_hardlink(entry));
    if (S_ISREG(member->mode))
        return stage_file(restorer, member, libarchive.entry_size(entry));
    return S_ISLNK(member->mode) ? stage_symlink(restorer, member, libarchive.entry_symlink(entry)) : 0;
}

/* NULL if it is to be restored. A box may make a .git where there is none, and so may its snapshot. */
static const char *why_left_out(const struct restorer *restorer, const struct member *member,
                                struct archive_entry *entry)
{
    const struct guard *guard = workspace_guard(restorer->workspace, member->path);
    const char *first = libarchive.entry_hardlink(entry), *text = libarchive.entry_symlink(entry);
    if (guard && guard_hides(guard))
        return "it may hold credentials";
    if (guard)
        return guard->is.kind == GUARD_REPOSITORY ? "the workspace's .git is read-only"
                                                  : "it is protected, as the host's git may run it";
    if (first) {
        scoped_str path = workspace_path(first);
        return path && strmap_find(&restorer->left_out, path) ? "a hard link to what is left out" : NULL;
    }
    if (S_ISLNK(member->mode)) {
        scoped_str target = text ? workspace_link_target(member->path, text) : NULL;
        return target ? NULL : "a symlink that may lead out";
    }
    return S_ISREG(member->mode) || S_ISDIR(member->mode) ? NULL : "a FIFO, socket or device";
}

/* The tar of macOS keeps the extended attributes of NAME in a member ._NAME. A snapshot, which names no
 * owner, has such a member only where the workspace had that file. */
static bool holds_mac_attributes(const struct restorer *restorer, const struct member *member,
                                 struct archive_entry *entry)
{
    static const char apple_double[] = {0, 5, 0x16, 7};
    char magic[sizeof apple_double];
    const char *owner = libarchive.entry_uname(entry);
    if (!S_ISREG(member->mode) || !str_after(path_base(member->path), "._") || !owner || !*owner)
        return false;
    scoped_fd fd = openat(restorer->staging->dir, staged_name(member->number).text,
                          O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return read(fd, magic, sizeof magic) == sizeof magic && memcmp(magic, apple_double, sizeof magic) == 0;
}

static int take_entry(struct restorer *restorer, struct archive_entry *entry)
{
    const char *name = libarchive.entry_pathname(entry);
    scoped_str path =
        name[0] == '/' ? fail_null_because(EACCES, "its path is absolute") : workspace_path(name);
    if (!path || spend(restorer, path) < 0)
        return -1;
    struct member new = {
        .path = path,
        .mode = libarchive.entry_filetype(entry) | (libarchive.entry_perm(entry) & 01777),
        .mtime = {libarchive.entry_mtime(entry), libarchive.entry_mtime_nsec(entry)},
        .number = restorer->numbers++,
    };
    if (!*path) /* the workspace keeps its own mode */
        return S_ISDIR(new.mode) ? 0 : fail("it names the workspace itself");
    const char *why = why_left_out(restorer, &new, entry);
    if (why) {
        omissions_add(&restorer->omissions, path, why);
        strmap_put(&restorer->left_out, path);
    }
    if (why || is_staging_path(path))
        return 0;
    if (stage(restorer, &new, entry) < 0)
        return -1;
    if (holds_mac_attributes(restorer, &new, entry))
        return 0;
    if (add_parents(restorer, path) < 0)
        return -1;
    struct member *member = find_member(restorer, path);
    if (member && S_ISDIR(member->mode) != S_ISDIR(new.mode))
        return fail("the archive has it both as a directory and as something else");
    if (!member)
        member = add_member(restorer, path);
    new.path = member->path;
    *member = new;
    return 0;
}

static int take_all(struct restorer *restorer)
{
    struct archive_entry *entry;
    int more;
    while ((more = tar_next(restorer->tar, &entry)) > 0)
        if (take_entry(restorer, entry) < 0)
            return fail_explained("%.300s: %s", libarchive.entry_pathname(entry), last_error());
    return more;
}

/* Through a layer stream, which checks gzip's checksum; libarchive alone does not. */
static int read_archive(struct restorer *restorer, int fd)
{
    /* Beyond the files: headers, long names and padding. */
    const int64_t overhead = (int64_t)WALK_BUDGET / WALK_ENTRY_COST * 8 * TAR_BLOCK;
    int64_t limit = restorer->max_size > INT64_MAX - overhead ? INT64_MAX : restorer->max_size + overhead;
    struct layer_stream *stream = layer_stream_open(fd, limit);
    if (!stream)
        return -1;
    struct digest unused;
    int result = (restorer->tar = layer_stream_tar(stream)) ? take_all(restorer) : -1;
    return layer_stream_close(stream, result == 0 ? &unused : NULL) < 0 ? -1 : result;
}

/* A layer stream forgives an empty file, and a last block that is cut short. */
static int open_archive(const char *source)
{
    struct stat info;
    char magic[6] = "";
    scoped_fd fd = open(source, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) < 0)
        return fail("%m");
    if (!S_ISREG(info.st_mode))
        return workspace_not_regular(&info);
    bool plain = pread(fd, magic, sizeof magic - 1, TAR_MAGIC_AT) > 0 && str_is(magic, "ustar");
    if (!info.st_size || (plain && info.st_size % TAR_BLOCK))
        return fail("it is not a whole tar archive: it ends early");
    return fd_take(&fd);
}

static int restore(const struct workspace *workspace, int fd, int64_t max_size)
{
    scoped_staging staging = {.dir = -1};
    struct restorer restorer = {.workspace = workspace, .staging = &staging, .max_size = max_size};
    bool done = staging_open(&staging, workspace->root) == 0 && read_archive(&restorer, fd) == 0 &&
                staging_commit(&staging) == 0;
    strmap_free(&restorer.index);
    strmap_free(&restorer.left_out);
    omissions_end(&restorer.omissions, done);
    return done ? 0 : -1;
}

int snapshot_restore(const struct workspace *workspace, const char *source, int64_t max_size)
{
    scoped_fd fd = open_archive(source);
    if (fd < 0)
        return fail_explained("restore %s: %s", source, last_error());
    load_isal();
    if (load_archive() < 0 || load_crypto() < 0)
        return -1;
    sigset_t stops, before;
    sigemptyset(&stops);
    for (size_t i = 0; i < COUNT(stop_signals); i++)
        sigaddset(&stops, stop_signals[i]);
    sigprocmask(SIG_BLOCK, &stops, &before);
    int result = restore(workspace, fd, max_size);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result < 0 ? fail_explained("restore %s: %s", source, last_error()) : 0;
}
