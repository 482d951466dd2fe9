#include "image/tree.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "image/layer_stream.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define KEPT_MODE 01777 /* no setuid or setgid */
#define NO_MTIME INT64_MIN

static void forget_parent(struct tree *tree)
{
    if (tree->parent.resolved)
        fd_drop(&tree->parent.fd);
    free(str_take(&tree->parent.asked));
    free(str_take(&tree->parent.resolved));
}

static void set_dir(struct tree *tree, const char *path, mode_t mode, int64_t mtime)
{
    struct strmap_entry *dir = strmap_put(&tree->dirs, path);
    dir->number = mode;
    dir->extra = mtime;
}

static void mark_written(struct tree *tree, const char *path)
{
    scoped_str prefix = xstrdup(path);
    /* With the directories that lead to it. */
    for (char *slash = prefix; tree->has_lower && slash && !strmap_put(&tree->written, prefix)->number++;)
        if ((slash = strrchr(prefix, '/')))
            *slash = '\0';
}

/* Replaces whatever else is there. Fails with EEXIST if a directory is. */
static int make_dir(int parent, const char *name)
{
    if (mkdirat(parent, name, 0700) == 0)
        return 0;
    if (errno != EEXIST)
        return -1;
    if (unlinkat(parent, name, 0) == 0)
        return mkdirat(parent, name, 0700);
    errno = errno == EISDIR ? EEXIST : errno;
    return -1;
}

/* A layer need not list the directories above its entries. */
static int make_implied_dirs(struct tree *tree, const char *resolved)
{
    scoped_buf prefix = {0};
    while (path_next_prefix(resolved, &prefix)) {
        if (make_dir(tree->root, prefix.data) == 0) {
            set_dir(tree, prefix.data, 0755, NO_MTIME);
            tree->entries_left--;
        } else if (errno != EEXIST) {
            return -1;
        }
    }
    return open_resolved(tree->root, resolved, O_PATH | O_DIRECTORY);
}

static int enter_parent(struct tree *tree, const char *asked, bool create)
{
    if (str_is(tree->parent.asked, asked))
        return 0;
    forget_parent(tree);
    scoped_str resolved = xstrdup(asked);
    int fd = open_resolved(tree->root, asked, O_PATH | O_DIRECTORY);
    if (fd < 0) {
        free(resolved);
        if (!(resolved = path_resolve(tree->root, asked)))
            return -1;
        fd = create ? make_implied_dirs(tree, resolved)
                    : open_resolved(tree->root, resolved, O_PATH | O_DIRECTORY);
    }
    if (fd < 0)
        return -1;
    /* A way through symlinks is not remembered: the next entry may change one of them. */
    tree->parent.asked = str_is(asked, resolved) ? xstrdup(asked) : NULL;
    tree->parent.resolved = str_take(&resolved);
    tree->parent.fd = fd;
    return 0;
}

static int remove_lower_in(const struct tree *tree, int parent, const char *name, const char *path);

static int remove_lower(const struct tree *tree, int dir, const char *dir_path, const char *name)
{
    scoped_str path = path_join(dir_path, name);
    return strmap_find(&tree->written, path) ? remove_lower_in(tree, dir, name, path)
                                             : remove_tree(dir, name);
}

static int remove_lower_in(const struct tree *tree, int parent, const char *name, const char *path)
{
    scoped_dir listing = dir_open(parent, name);
    if (!listing)
        return errno == ENOTDIR || errno == ELOOP || errno == ENOENT ? 0 : -1;
    for (struct dirent *entry; (entry = dir_next(listing));)
        if (remove_lower(tree, dirfd(listing), path, entry->d_name) < 0)
            return -1;
    return 0;
}

static int white_out(struct tree *tree, const char *parent, const char *name)
{
    const char *victim = name + strlen(WHITEOUT);
    if (!tree->has_lower || !*victim || str_is(victim, ".") || str_is(victim, ".."))
        return 0;
    if (enter_parent(tree, parent, false) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : -1;
    if (str_is(name, OPAQUE))
        return remove_lower_in(tree, tree->parent.fd, ".", tree->parent.resolved);
    return remove_lower(tree, tree->parent.fd, tree->parent.resolved, victim);
}

static int write_contents(struct archive *tar, struct archive_entry *entry, int fd)
{
    const void *data;
    size_t len;
    la_int64_t offset, position = 0;
    int result;
    while ((result = libarchive.read_data_block(tar, &data, &len, &offset)) == ARCHIVE_OK) {
        if ((offset != position && lseek(fd, offset, SEEK_SET) < 0) || write_all(fd, data, len) < 0)
            return -1;
        position = offset + (la_int64_t)len;
    }
    errno = EBADMSG;
    if (result != ARCHIVE_EOF)
        return -1;
    return position == libarchive.entry_size(entry)
               ? 0
               : ftruncate(fd, libarchive.entry_size(entry)); /* a hole */
}

static int make_hard_link(const struct tree *tree, const char *target, const char *name)
{
    scoped_str clean = path_clean(target);
    scoped_str parent = path_parent(clean);
    scoped_fd dir = open_in_root(tree->root, parent, O_PATH | O_DIRECTORY);
    struct stat old, new;
    if (dir < 0 || fstatat(dir, path_base(clean), &old, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT && strmap_find(&tree->devices, clean) ? remove_tree(tree->parent.fd, name)
                                                                     : -1;
    /* tar writes a file that it is given twice as a link to itself. */
    if (fstatat(tree->parent.fd, name, &new, AT_SYMLINK_NOFOLLOW) == 0 && same_file(&old, &new))
        return 0;
    return linkat(dir, path_base(clean), tree->parent.fd, name, 0);
}

/* Fails with EEXIST, having read nothing, if something is in the way. */
static int create(struct tree *tree, struct archive *tar, struct archive_entry *entry, const char *name)
{
    int dir = tree->parent.fd;
    mode_t mode = libarchive.entry_perm(entry) & KEPT_MODE;
    const struct timespec mtime = {libarchive.entry_mtime(entry), libarchive.entry_mtime_nsec(entry)},
                          times[] = {mtime, mtime};
    const char *target = libarchive.entry_symlink(entry);
    if (libarchive.entry_hardlink(entry))
        return make_hard_link(tree, libarchive.entry_hardlink(entry), name);
    switch (libarchive.entry_filetype(entry)) {
    case AE_IFREG: {
        scoped_fd fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        return fd < 0 || write_contents(tar, entry, fd) < 0 || futimens(fd, times) < 0 ? -1
                                                                                       : close(fd_take(&fd));
    }
    case AE_IFDIR:
        return make_dir(dir, name) == 0 || errno == EEXIST ? 0 : -1;
    case AE_IFLNK:
        return symlinkat(target ? target : "", dir, name) < 0
                   ? -1
                   : utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW);
    case AE_IFIFO:
        return mkfifoat(dir, name, mode) < 0 ? -1 : utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW);
    default: { /* a device cannot be made without privilege, but it still replaces what was there */
        scoped_str path = path_clean(libarchive.entry_pathname(entry));
        strmap_put(&tree->devices, path);
        return remove_tree(dir, name);
    }
    }
}

static int64_t mtime_of(struct archive_entry *entry)
{
    const int64_t most = INT64_MAX / SECOND - 1;
    return MAX(-most, MIN(libarchive.entry_mtime(entry), most)) * SECOND + libarchive.entry_mtime_nsec(entry);
}

static int apply_entry(struct tree *tree, struct archive *tar, struct archive_entry *entry, const char *path)
{
    scoped_str parent = path_parent(path);
    const char *name = path_base(path), *linked = libarchive.entry_hardlink(entry);
    bool is_dir = !linked && libarchive.entry_filetype(entry) == AE_IFDIR;
    if (str_after(name, WHITEOUT))
        return white_out(tree, parent, name);
    if (enter_parent(tree, parent, true) < 0)
        return -1;
    if (*name && create(tree, tar, entry, name) < 0 &&
        (errno != EEXIST || remove_tree(tree->parent.fd, name) < 0 || create(tree, tar, entry, name) < 0))
        return -1;
    scoped_str resolved = path_join(tree->parent.resolved, name);
    if (is_dir)
        set_dir(tree, resolved, libarchive.entry_perm(entry) & KEPT_MODE, mtime_of(entry));
    mark_written(tree, resolved);
    return 0;
}

int tree_apply(struct tree *tree, struct archive *tar)
{
    struct archive_entry *entry;
    int more;
    while ((more = tar_next(tar, &entry)) > 0 && --tree->entries_left >= 0) {
        if (libarchive.entry_size(entry) > tree->bytes_left)
            return fail("the image unpacks to more than the limit; kern-unpack --max-size raises that");
        tree->bytes_left -= MAX(libarchive.entry_size(entry), 0);
        scoped_str path = path_clean(libarchive.entry_pathname(entry));
        if (apply_entry(tree, tar, entry, path) == 0)
            continue;
        if (libarchive.entry_hardlink(entry))
            return fail("link /%.300s to %.300s: %m", path, libarchive.entry_hardlink(entry));
        return errno == EBADMSG ? tar_failed(tar) : fail("/%.300s: %m", path);
    }
    if (tree->entries_left < 0)
        return fail("the image has more entries than the limit; kern-unpack --max-entries raises that");
    strmap_free(&tree->written);
    tree->has_lower = true;
    return more;
}

static int deepest_first(const void *a, const void *b)
{
    const char *left = ((const struct strmap_entry *)a)->key, *right = ((const struct strmap_entry *)b)->key;
    return !left || !right ? !left - !right : strcmp(right, left);
}

int tree_finish(struct tree *tree)
{
    if (!strmap_find(&tree->dirs, ""))
        set_dir(tree, "", 0755, 0);
    /* Sorting ends the table's use as one. */
    qsort(tree->dirs.slots, tree->dirs.room, sizeof *tree->dirs.slots, deepest_first);
    for (size_t i = 0; i < tree->dirs.count; i++) {
        const struct strmap_entry *dir = &tree->dirs.slots[i];
        scoped_fd fd = open_resolved(tree->root, dir->key, O_RDONLY | O_DIRECTORY);
        if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
            continue;                                                     /* a later layer took it away */
        const int64_t fraction = (dir->extra % SECOND + SECOND) % SECOND; /* also before 1970 */
        const struct timespec mtime = {dir->extra / SECOND - (dir->extra % SECOND < 0), fraction},
                              times[] = {mtime, mtime};
        if (fd < 0 || (dir->extra != NO_MTIME && futimens(fd, times) < 0) ||
            fchmod(fd, (mode_t)dir->number) < 0)
            return fail("/%.300s: %m", dir->key);
    }
    return 0;
}

void tree_free(struct tree *tree)
{
    forget_parent(tree);
    strmap_free(&tree->dirs);
    strmap_free(&tree->devices);
    strmap_free(&tree->written);
}
