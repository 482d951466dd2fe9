#include "setup/setup_files.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "image/libs.h"
#include "setup/copy_tree.h"
#include "spec/wording.h"

#define fail_file(format, ...) fail_about(KEY(setup_files), "%s " format, WORD(setup_files), __VA_ARGS__)
#define SETUP_FILES_MAX (4096 * MIB)
/* So much is read in about the time that it takes to look up. */
#define LITTLE (256 * KIB)
enum {
    FEW = 32,
    DEPTH_MAX = 32
};

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int add(struct setup *setup, const char *path, const char *name, int depth);

/* In a fixed order, as the key depends on it. */
static int add_children(struct setup *setup, const char *path, const char *name, int depth)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, by_bytes), result = 0;
    if (count < 0)
        return fail_file("%s: %m", path);
    for (int i = 0; i < count; i++) {
        const char *child = entries[i]->d_name;
        scoped_str child_path = xasprintf("%s/%s", path, child);
        scoped_str child_name = path_join(name, child);
        if (result == 0 && !str_in(child, (const char *[]){".", "..", ".git", NULL}))
            result = add(setup, child_path, child_name, depth + 1);
        free(entries[i]);
    }
    free(entries);
    return result;
}

static int add(struct setup *setup, const char *path, const char *name, int depth)
{
    struct stat info;
    if (fstatat(AT_FDCWD, path, &info, depth ? AT_SYMLINK_NOFOLLOW : 0) < 0)
        return fail_file("%s: %m", path);
    if (S_ISLNK(info.st_mode))
        return fail_file("%s is a symlink, which could lead anywhere; name its target instead", path);
    if ((!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode)) || depth > DEPTH_MAX)
        return fail_file("%s: expected a file, or a directory at most %d deep", path, DEPTH_MAX);
    *array_push(setup->files, setup->count) =
        (struct setup_file){xstrdup(path), xstrdup(name), S_ISDIR(info.st_mode), info.st_mode & S_IXUSR};
    int64_t changed = from_timespec(info.st_ctim);
    const int64_t stamp[] = {(int64_t)info.st_dev, (int64_t)info.st_ino, info.st_size, info.st_mode, changed,
                             info.st_mtim.tv_sec,  info.st_mtim.tv_nsec};
    buf_add(&setup->stamps, name, strlen(name) + 1);
    buf_add(&setup->stamps, stamp, S_ISDIR(info.st_mode) ? 0 : sizeof stamp);
    if (S_ISDIR(info.st_mode))
        return add_children(setup, path, name, depth);
    /* A filesystem's clock goes in ticks, or in seconds. */
    setup->trusted_at = MAX(setup->trusted_at, changed + (info.st_ctim.tv_nsec ? 20 * MS : 2 * SECOND));
    if ((setup->size += info.st_size) > SETUP_FILES_MAX)
        return fail_file("%s: the files add up to more than %s; name only what the command reads", path,
                         size_label(SETUP_FILES_MAX).text);
    return 0;
}

int setup_list_files(struct setup *setup)
{
    for (size_t i = 0; i < setup->settings->setup_files.count; i++) {
        /* A path below the current directory keeps its place; any other goes by its last component. */
        const char *path = setup->settings->setup_files.items[i];
        scoped_str clean = path_clean(path);
        if (add(setup, path, path[0] == '/' || strstr(path, "../") ? path_base(clean) : clean, 0) < 0)
            return -1;
    }
    return 0;
}

static bool is_little(const struct setup *setup)
{
    return setup->size <= LITTLE && setup->count <= FEW;
}

static int digest_file(const struct setup *setup, int dir, const char *path, struct digest *digest)
{
    scoped_buf data = {0};
    scoped_hasher hasher = {0};
    scoped_fd file = openat(dir, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 ||
        (is_little(setup) ? read_all(file, &data, SETUP_FILES_MAX) : hasher_add_file(&hasher, file)) < 0)
        return fail_file("%s: %m", path);
    *digest = is_little(setup) ? digest_of(data.data, data.len) : hasher_finish(&hasher);
    return 0;
}

/* Of the originals, or of the copies in a directory. */
static char *digests_of(const struct setup *setup, int copies)
{
    scoped_buf lines = {0};
    buf_add(&lines, "", 0);
    if (!is_little(setup) && load_crypto() < 0)
        return NULL;
    for (const struct setup_file *file = setup->files; file < setup->files + setup->count; file++) {
        struct digest digest = digest_of("", 0);
        if (!file->is_dir &&
            digest_file(setup, copies, copies == AT_FDCWD ? file->path : file->name, &digest) < 0)
            return NULL;
        buf_printf(&lines, "%d %d %s %zu %s\n", file->is_dir, file->executable, digest.text,
                   strlen(file->name), file->name);
    }
    return buf_take(&lines).data;
}

/* It has the lines, a NUL and the stamps. There is one for each choice of paths, until the store is pruned.
 */
static struct place memo_place(const struct setup *setup)
{
    scoped_buf paths = {0};
    for (size_t i = 0; i < setup->settings->setup_files.count; i++) {
        scoped_str path = path_absolute(setup->settings->setup_files.items[i]);
        buf_printf(&paths, "%s\n", path ?: "");
    }
    struct digest name = digest_of(paths.data, paths.len);
    return store_place("tmp", &name, ".files");
}

char *setup_known_digests(const struct store *store, const struct setup *setup)
{
    scoped_buf memo = {0};
    if (is_little(setup))
        return digests_of(setup, AT_FDCWD);
    if (store->dir < 0 || read_file(store->dir, memo_place(setup).path, &memo, SETUP_FILES_MAX) < 0)
        return NULL;
    size_t start = strlen(memo.data) + 1;
    return memo.len == start + setup->stamps.len &&
                   memcmp(memo.data + start, setup->stamps.data, setup->stamps.len) == 0
               ? buf_take(&memo).data
               : NULL;
}

char *setup_read_digests(const struct store *store, const struct setup *setup)
{
    char *lines = setup_known_digests(store, setup);
    if (lines || is_little(setup))
        return lines;
    nap(MIN(setup->trusted_at - clock_read(CLOCK_REALTIME), 20 * MS));
    bool is_trusted = clock_read(CLOCK_REALTIME) >= setup->trusted_at;
    if ((lines = digests_of(setup, AT_FDCWD)) && is_trusted) {
        scoped_buf memo = {0};
        buf_add(&memo, lines, strlen(lines) + 1);
        buf_add(&memo, setup->stamps.data, setup->stamps.len);
        store_put(store, memo_place(setup), memo.data, memo.len); /* without it, they are only read again */
    }
    return lines;
}

int setup_copy_files(const struct store *store, const struct setup *setup, const char *digests, int into)
{
    for (const struct setup_file *file = setup->files; file < setup->files + setup->count; file++) {
        scoped_str parent = file->is_dir ? xstrdup(file->name) : path_parent(file->name);
        scoped_fd made = make_dirs(into, parent, 0755);
        scoped_fd from = file->is_dir ? -1 : open(file->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (made < 0 ||
            (!file->is_dir && copy_file(from, into, file->name, file->executable ? 0755 : 0644) < 0))
            return fail_file("%s: %s", file->name,
                             errno == EEXIST ? "two files have this name" : strerror(errno));
    }
    scoped_str copied = digests_of(setup, into);
    if (!copied || str_is(copied, digests))
        return copied ? 0 : -1;
    unlinkat(store->dir, memo_place(setup).path, 0);
    return fail_file("%s", "changed while it was being read; try again");
}
