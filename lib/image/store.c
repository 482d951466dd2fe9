#include "image/store.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/image_dir.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/state.h"

#define FORMAT "1\n"

static const char *const parts[] = {"tmp", "names", "blobs", "images", "version", NULL};

static int check_format(const struct store *store, int dir)
{
    char format[32];
    struct stat info;
    if (fstat(dir, &info) == 0 && info.st_uid != geteuid())
        return fail("the store %s belongs to another user; set KERN_HOME to a directory of your own",
                    store->path);
    if (read_small(dir, "version", format, sizeof format) < 0)
        return errno == ENOENT ? 0 : fail("read %s/version: %m", store->path);
    if (!*format)
        return 0; /* a power cut came before it reached the disk */
    if (!str_is(format, FORMAT))
        return fail(
            "the store %s has format %.*s, which this kern does not know; upgrade kern, or set KERN_HOME",
            store->path, (int)strcspn(format, "\n"), format);
    return 1;
}

int store_open(struct store *store)
{
    *store = (struct store){.dir = -1};
    scoped_str path = state_store_path();
    if (!path)
        return -1;
    if (!(store->path = path[0] == '/' ? xstrdup(path) : path_absolute(path)))
        return fail("find the store %s: %m", path);
    scoped_fd dir = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return errno == ENOENT
                   ? 0
                   : fail("open the store %s: %m; set KERN_HOME to a directory of your own", store->path);
    int found = check_format(store, dir);
    if (found > 0)
        store->dir = fd_take(&dir);
    return found < 0 ? -1 : 0;
}

int store_write_failed(const struct store *store, const char *what)
{
    bool full = errno == ENOSPC || errno == EDQUOT;
    return fail("write %s in the store %s: %m; %sset KERN_HOME to another place", what, store->path,
                full ? "free some space, run kern image prune, or " : "");
}

/* Whether one of the store's directories has more in it than the draft of the version file. */
static bool holds_files(int dir)
{
    for (const char *const *part = parts; part[1]; part++) {
        scoped_dir listing = dir_open(dir, *part);
        for (struct dirent *entry; (entry = dir_next(listing));)
            if (!str_is(entry->d_name, "version.new"))
                return true;
    }
    return false;
}

/* kern takes the directory for its own: it closes it to others, and prune deletes in it. */
static int claim(struct store *store)
{
    scoped_fd root = open("/", O_PATH | O_CLOEXEC);
    scoped_str real = path_absolute(store->path);
    scoped_fd made = real ? make_dirs(root, real + 1, 0700) : -1;
    scoped_dir listing = made < 0 ? NULL : dir_open(made, ".");
    if (!listing)
        return store_write_failed(store, "its directory");
    if (check_format(store, made) < 0)
        return -1;
    for (struct dirent *entry; (entry = dir_next(listing));)
        if (!str_in(entry->d_name, parts) &&
            !str_in(entry->d_name, LIST("drafts", "sandboxes", "scratch", "lost+found")))
            return fail("%s is not a kern store, and holds %s; set KERN_HOME to an empty directory",
                        store->path, entry->d_name);
    /* In this order, as another kern may be making the store: it writes the version before anything else. */
    if (holds_files(made) && faccessat(made, "version", F_OK, 0) < 0)
        return fail("%s is not a kern store, and is not empty; set KERN_HOME to an empty directory",
                    store->path);
    if ((store->dir = openat(made, ".", O_RDONLY | O_CLOEXEC)) < 0)
        return store_write_failed(store, "its directory");
    /* An inherited default ACL would change the mode of every file of every image. Most places have none. */
    fremovexattr(store->dir, "system.posix_acl_default");
    return 0;
}

/* Also mends a store that was opened to others, or had a directory deleted by hand. */
static int lay_out(const struct store *store)
{
    struct stat info;
    if (fstat(store->dir, &info) < 0 || ((info.st_mode & 07777) != 0700 && fchmod(store->dir, 0700) < 0))
        return store_write_failed(store, "its directory");
    for (const char *const *part = parts; part[1]; part++)
        if (mkdirat(store->dir, *part, 0700) < 0 && errno != EEXIST)
            return store_write_failed(store, *part);
    return 0;
}

int store_prepare(struct store *store)
{
    bool fresh = store->dir < 0;
    if (fresh && claim(store) < 0)
        return -1;
    if (flock(store->dir, LOCK_SH) < 0)
        return fail("lock the store %s: %m", store->path);
    if (lay_out(store) < 0)
        return -1;
    return fresh ? store_put(store, (struct place){"version"}, FORMAT, strlen(FORMAT)) : 0;
}

int store_take_over(const struct store *store)
{
    if (store->dir < 0)
        return 0;
    if (flock(store->dir, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        say("waiting for another kern to finish writing to the store");
    return flock(store->dir, LOCK_EX) < 0 ? fail("lock the store %s: %m", store->path) : lay_out(store);
}

void store_close(struct store *store)
{
    if (store->path)
        fd_drop(&store->dir);
    free(str_take(&store->path));
}

struct place store_place(const char *area, const struct digest *digest, const char *suffix)
{
    struct place place;
    snprintf(place.path, sizeof place.path, "%s/%s%s", area, digest_hex(digest), suffix);
    return place;
}

struct place name_place(const char *name, const struct platform *asked)
{
    scoped_str key = xasprintf("%s %s", name, asked->text);
    struct digest digest = digest_of(key, strlen(key));
    return store_place("names", &digest, "");
}

/* The place under tmp/ that belongs to another. */
static struct place scratch_place(struct place place, const char *suffix)
{
    struct place scratch;
    for (char *slash; (slash = strchr(place.path, '/'));)
        *slash = '-';
    snprintf(scratch.path, sizeof scratch.path, "tmp/%.100s%s", place.path, suffix);
    return scratch;
}

bool store_has(const struct store *store, struct place place)
{
    return store->dir >= 0 && faccessat(store->dir, place.path, F_OK, 0) == 0;
}

bool store_has_image(const struct store *store, const struct digest *id)
{
    return store->dir >= 0 && image_dir_is_whole(store->dir, image_place(id).path);
}

bool store_has_blob(const struct store *store, const struct blob *blob)
{
    struct stat info;
    return store->dir >= 0 && fstatat(store->dir, blob_place(&blob->digest).path, &info, 0) == 0 &&
           info.st_size >= blob->size;
}

char *store_absolute(const struct store *store, struct place place)
{
    return xasprintf("%s/%s", store->path, place.path);
}

int store_lock(const struct store *store, struct place place, bool wait)
{
    for (;;) {
        struct stat held, named;
        scoped_fd fd = openat(store->dir, place.path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (fd < 0 || flock(fd, LOCK_EX | (wait ? 0 : LOCK_NB)) < 0 || fstat(fd, &held) < 0)
            return store_write_failed(store, place.path);
        /* The last holder may have renamed or removed it. */
        if (fstatat(store->dir, place.path, &named, 0) == 0 && same_file(&held, &named))
            return fd_take(&fd);
    }
}

void store_unlock(const struct store *store, struct place place, int *fd)
{
    int saved = errno;
    unlinkat(store->dir, place.path, 0);
    errno = saved;
    fd_drop(fd);
}

int store_put(const struct store *store, struct place place, const void *data, size_t len)
{
    struct place draft = scratch_place(place, ".new");
    scoped_fd fd = store_lock(store, draft, true);
    if (fd < 0)
        return -1;
    if (ftruncate(fd, 0) == 0 && write_all(fd, data, len) == 0 &&
        renameat(store->dir, draft.path, store->dir, place.path) == 0)
        return 0;
    store_unlock(store, draft, &fd);
    return store_write_failed(store, place.path);
}

int store_read_record(const struct store *store, struct place place, struct record *record)
{
    scoped_buf text = {0};
    if (store->dir < 0 || read_file(store->dir, place.path, &text, MANIFEST_MAX) < 0)
        return fail("read %s: %m", place.path);
    if (record_parse(text.data, text.len, record) == 0)
        return 0;
    record_free(record);
    return -1;
}

static int fill_and_place(const struct store *store, struct place draft, struct place place,
                          store_filler *fill, void *context)
{
    scoped_fd dir = -1;
    /* A spoiled one is moved away first, or it would lose its BOOT_FILE while it is taken apart. */
    if (remove_tree(store->dir, draft.path) < 0 ||
        (renameat(store->dir, place.path, store->dir, draft.path) == 0 &&
         remove_tree(store->dir, draft.path) < 0) ||
        mkdirat(store->dir, draft.path, 0755) < 0 ||
        (dir = openat(store->dir, draft.path, O_RDONLY | O_CLOEXEC)) < 0 || image_dir_note_boot(dir) < 0)
        return store_write_failed(store, draft.path);
    scoped_str path = store_absolute(store, draft);
    if (fill(dir, path, context) < 0)
        return -1;
    return renameat(store->dir, draft.path, store->dir, place.path) < 0
               ? store_write_failed(store, place.path)
               : 0;
}

int store_build(const struct store *store, const struct digest *id, store_filler *fill, void *context)
{
    if (store_has_image(store, id))
        return 0;
    struct place place = image_place(id), turn = scratch_place(place, ".lock"),
                 draft = scratch_place(place, ".build");
    int lock = store_lock(store, turn, true);
    if (lock < 0)
        return -1;
    int result = store_has_image(store, id) ? 0 : fill_and_place(store, draft, place, fill, context);
    if (result < 0)
        remove_tree(store->dir, draft.path);
    store_unlock(store, turn, &lock);
    return result;
}

static bool awaits_sync(int dir, const char *image)
{
    char made[64];
    scoped_str path = xasprintf("%s/" BOOT_FILE, image);
    return read_small(dir, path, made, sizeof made) > 0 && !strstr(made, SYNCED_LINE) &&
           image_dir_is_whole(dir, image);
}

static void start_sync(int dir, const char *image)
{
    scoped_str path = xasprintf("%s/" BOOT_FILE, image);
    scoped_fd note = openat(dir, path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (note < 0 || flock(note, LOCK_EX | LOCK_NB) < 0)
        return;
    pid_t middle = spawn(&(struct spawn){NO_STDIO, {note}, "kern-sync", .own_session = true});
    if (middle > 0)
        TEMP_FAILURE_RETRY(waitpid(middle, NULL, 0));
    if (middle)
        return;
    if (chdir("/") == 0 && fork() == 0 && syncfs(note) == 0 &&
        write_all(note, SYNCED_LINE, strlen(SYNCED_LINE)) == 0)
        fsync(note);
    _exit(0);
}

void store_sync_image(const char *location)
{
    if (location[0] != '/' || !awaits_sync(AT_FDCWD, location))
        return;
    /* Its base may be as new. */
    scoped_str parent = path_parent(location);
    scoped_dir images = dir_open(AT_FDCWD, parent);
    for (struct dirent *entry; (entry = dir_next(images));)
        if (awaits_sync(dirfd(images), entry->d_name))
            start_sync(dirfd(images), entry->d_name);
}

char *store_other_dir(const char *name)
{
    scoped_store store = {0};
    if (store_open(&store) < 0 || store_prepare(&store) < 0)
        return NULL;
    scoped_str top = fd_path(store.dir);
    if (!top || (mkdirat(store.dir, name, 0700) < 0 && errno != EEXIST))
        return store_write_failed(&store, name), NULL;
    return path_join(top, name);
}
