#include "workspace/snapshot.h"

#include <limits.h>
#include <locale.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "image/libs.h"
#include "workspace/staging.h"
#include "workspace/walk.h"
#include "workspace/whole_file.h"

struct saver {
    const struct workspace *workspace;
    const struct stat *old_dest; /* it may lie in the workspace */
    struct strv paths;
    int64_t max_size, found, saved;
    struct archive *tar;
    struct omissions omissions;
};

void omissions_add(struct omissions *omissions, const char *path, const char *why)
{
    if (!omissions->count++)
        omissions->first = xasprintf("%.300s (%s)", path, why);
}

void omissions_end(struct omissions *omissions, bool print)
{
    if (print && omissions->count == 1)
        say("left out %s", omissions->first);
    else if (print && omissions->count)
        say("left out %s, and %zu more", omissions->first, omissions->count - 1);
    free(omissions->first);
}

static int add_size(const struct saver *saver, int64_t *total, int64_t size)
{
    if (size > saver->max_size - *total)
        return fail_because(EFBIG, "the files add up to more than %s; kern-files --max-size raises that",
                            size_label(saver->max_size).text);
    *total += size;
    return 0;
}

static int gather(const struct walk_entry *entry, void *context)
{
    struct saver *saver = context;
    const struct guard *cover = workspace_cover(saver->workspace, entry->path, &entry->info);
    if (cover && !guard_has_stand_in(cover) && cover->is.kind != GUARD_SOCKET) {
        omissions_add(&saver->omissions, entry->path, "it may hold credentials");
        return WALK_PRUNE;
    }
    if ((saver->old_dest && same_file(saver->old_dest, &entry->info)) || is_staging_path(entry->path))
        return WALK_PRUNE;
    strv_add(&saver->paths, entry->path);
    return S_ISREG(entry->info.st_mode) ? add_size(saver, &saver->found, entry->info.st_size) : 0;
}

static int write_failed(const struct saver *saver)
{
    int cause = errno;
    const char *text = libarchive.error_string(saver->tar);
    return fail_because(cause, "%s", cause || !text ? strerror(cause) : text);
}

/* No owner is stored: whoever restores it owns it. */
static int put_header(const struct saver *saver, const char *path, const struct stat *info,
                      const char *target)
{
    struct archive_entry *entry = tar_out.entry_new();
    tar_out.entry_copy_pathname(entry, path);
    tar_out.entry_set_mode(entry, info->st_mode & (S_IFMT | 01777));
    tar_out.entry_set_size(entry, S_ISREG(info->st_mode) ? info->st_size : 0);
    tar_out.entry_set_mtime(entry, info->st_mtim.tv_sec, info->st_mtim.tv_nsec);
    if (target)
        tar_out.entry_copy_symlink(entry, target);
    errno = 0;
    /* The warning is for a name that is not UTF-8, which is stored as it is. */
    int result = tar_out.write_header(saver->tar, entry) < ARCHIVE_WARN ? write_failed(saver) : 0;
    tar_out.entry_free(entry);
    return result;
}

static int put_file(struct saver *saver, const char *path, int found, struct stat *info)
{
    scoped_fd fd = workspace_open_found(saver->workspace, path, found, info);
    if (fd < 0)
        return fail("read %.300s: %m", path);
    if (add_size(saver, &saver->saved, info->st_size) < 0 || put_header(saver, path, info, NULL) < 0)
        return -1;
    char chunk[1 << 16];
    for (int64_t left = info->st_size; left > 0;) {
        ssize_t got = read(fd, chunk, (size_t)MIN(left, (int64_t)sizeof chunk));
        if (got <= 0)
            return got ? fail("read %.300s: %m", path)
                       : fail("%.300s shrank while it was read; try again", path);
        errno = 0;
        if (tar_out.write_data(saver->tar, chunk, (size_t)got) != got)
            return write_failed(saver);
        left -= got;
    }
    return 0;
}

static int put_symlink(struct saver *saver, const char *path, int found, const struct stat *info)
{
    char text[PATH_MAX + 1] = "";
    if (readlinkat(found, "", text, PATH_MAX) < 0)
        return fail("read %.300s: %m", path);
    scoped_str target = workspace_link_target(path, text);
    if (!target)
        omissions_add(&saver->omissions, path, "a symlink that may lead out");
    return target ? put_header(saver, path, info, target) : 0;
}

static int put_path(struct saver *saver, const char *path, mode_t *type)
{
    struct stat info;
    scoped_fd found = open_resolved(saver->workspace->root, path, O_PATH | O_NOFOLLOW);
    if (found < 0 || fstat(found, &info) < 0)
        return is_missing(errno) ? 0 : fail("read %.300s: %m", path);
    *type = info.st_mode;
    if (S_ISREG(info.st_mode))
        return put_file(saver, path, found, &info);
    if (S_ISLNK(info.st_mode))
        return put_symlink(saver, path, found, &info);
    if (S_ISDIR(info.st_mode))
        return put_header(saver, path, &info, NULL);
    omissions_add(&saver->omissions, path, "a FIFO, socket or device");
    return 0;
}

/* Each directory straight before all that is in it, or tar could not restore its mtime. */
static int tree_order(const void *a, const void *b)
{
    const unsigned char *left = *(unsigned char *const *)a, *right = *(unsigned char *const *)b;
    for (; *left && *left == *right; left++)
        right++;
    return (*left == '/' ? 1 : *left * 2) - (*right == '/' ? 1 : *right * 2);
}

static int put_all(struct saver *saver, int fd)
{
    errno = 0;
    if (tar_out.write_set_format_pax(saver->tar) != ARCHIVE_OK ||
        tar_out.write_add_filter_gzip(saver->tar) != ARCHIVE_OK ||
        tar_out.write_set_options(saver->tar, "gzip:!timestamp") != ARCHIVE_OK ||
        tar_out.write_open_fd(saver->tar, fd) != ARCHIVE_OK)
        return write_failed(saver);
    if (saver->paths.count)
        qsort(saver->paths.items, saver->paths.count, sizeof *saver->paths.items, tree_order);
    const char *leaf = NULL;
    for (size_t i = 0; i < saver->paths.count; i++) {
        const char *path = saver->paths.items[i];
        mode_t type = 0;
        /* A box can swap a directory for a file or symlink and back, and nothing may be stored beneath those.
         */
        if (leaf && path_within(path, leaf))
            continue;
        if (put_path(saver, path, &type) < 0)
            return -1;
        leaf = S_ISDIR(type) ? NULL : path;
    }
    errno = 0;
    return tar_out.write_close(saver->tar) == ARCHIVE_OK ? 0 : write_failed(saver);
}

/* In the C locale, libarchive would mark every name outside ASCII as binary, and GNU tar warns of that. */
static int write_archive(struct saver *saver, int fd)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL), before = uselocale(utf8);
    saver->tar = tar_out.write_new();
    int result = put_all(saver, fd);
    tar_out.write_free(saver->tar);
    uselocale(before);
    if (utf8)
        freelocale(utf8);
    return result;
}

static int save(struct saver *saver, const char *dest, struct stat *old)
{
    scoped_str parent = path_parent(dest);
    const char *name = path_base(dest);
    scoped_fd dir = open(*parent ? parent : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return fail("%m");
    if (fstatat(dir, *name ? name : ".", old, AT_SYMLINK_NOFOLLOW) == 0)
        saver->old_dest = old;
    else if (errno != ENOENT)
        return fail("%m");
    if (saver->old_dest && !S_ISREG(old->st_mode))
        return fail_because(S_ISDIR(old->st_mode) ? EISDIR : EEXIST,
                            "something other than a regular file is there; name a file");
    struct walk walk = {saver->workspace->root, gather, saver, WALK_BUDGET, false};
    if (walk_tree(&walk, "") < 0 || walk.incomplete || load_archive() < 0 || load_archive_write() < 0)
        return -1;
    scoped_whole_file whole = NO_WHOLE_FILE;
    if (whole_file_open(&whole, dir, saver->old_dest) < 0)
        return fail("%m");
    if (write_archive(saver, whole.fd) < 0)
        return -1;
    return fsync(whole.fd) < 0 || whole_file_publish(&whole, dir, name) < 0 ? fail("%m") : 0;
}

int snapshot_save(const struct workspace *workspace, const char *dest, int64_t max_size)
{
    struct stat old;
    struct saver saver = {.workspace = workspace, .max_size = max_size};
    int result = save(&saver, dest, &old);
    strv_free(&saver.paths);
    omissions_end(&saver.omissions, result == 0);
    return result < 0 ? fail_explained("snapshot to %s: %s", dest, last_error()) : 0;
}
