#include "base/path.h"

#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/fd.h"

enum {
    SYMLINKS_MAX = 40,
    RACE_RETRIES = 64
};

int open_restricted(int dir, const char *path, int flags, unsigned resolve)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = resolve};
    int fd = -1;
    /* Any rename or mount on the machine during a lookup of ".." makes the kernel ask for another try. */
    for (int tries = 0; tries < RACE_RETRIES; tries++) {
        fd = (int)syscall(SYS_openat2, dir, *path ? path : ".", &how, sizeof how);
        if (fd >= 0 || errno != EAGAIN)
            break;
    }
    return fd;
}

int open_in_root(int root, const char *path, int flags)
{
    return open_restricted(root, path, flags, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

int open_resolved(int root, const char *path, int flags)
{
    return open_restricted(root, path, flags, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

int open_regular_in_root(int root, const char *path)
{
    struct stat info;
    scoped_fd fd = open_in_root(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, &info) < 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(info.st_mode) ? fd_take(&fd) : -1;
}

int read_regular(int dir, const char *path, struct buf *into, size_t limit)
{
    struct stat info;
    scoped_fd fd = open_restricted(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, RESOLVE_NO_SYMLINKS);
    if (fd < 0 || fstat(fd, &info) < 0)
        return -1;
    errno = S_ISREG(info.st_mode) ? EFBIG : EINVAL;
    if (!S_ISREG(info.st_mode) || (size_t)info.st_size > limit)
        return -1;
    into->data = xrealloc(into->data, into->room = (size_t)info.st_size + 1);
    ssize_t got = read(fd, into->data, (size_t)info.st_size);
    into->data[into->len = got < 0 ? 0 : (size_t)got] = '\0';
    return got < 0 ? -1 : read_all(fd, into, limit - into->len);
}

static void cut_to(struct buf *path, size_t len)
{
    path->len = len;
    path->data[len] = '\0';
}

/* With no `root`, nothing is taken for a symlink. A relative path begins at `start`, which is resolved. */
static char *walk(const int *root, const char *start, const char *path, struct strv *passed)
{
    scoped_buf done = {0};
    scoped_str pending = xstrdup(path);
    buf_add(&done, start, path[0] == '/' ? 0 : strlen(start));
    int links = 0;
    for (char *rest = pending, *name; (name = strsep(&rest, "/"));) {
        if (!*name || str_is(name, "."))
            continue;
        if (str_is(name, "..")) {
            const char *slash = strrchr(done.data, '/');
            cut_to(&done, slash ? (size_t)(slash - done.data) : 0);
            continue;
        }
        size_t parent = done.len;
        buf_add(&done, "/", parent > 0);
        buf_add(&done, name, strlen(name));
        char target[PATH_MAX];
        ssize_t len = root ? readlinkat(*root, done.data, target, sizeof target) : 0;
        if (len <= 0)
            continue;
        if (++links > SYMLINKS_MAX) {
            errno = ELOOP;
            return NULL;
        }
        if (passed)
            strv_add_owned(passed, xasprintf("/%s", done.data));
        cut_to(&done, target[0] == '/' ? 0 : parent);
        rest = xasprintf("%.*s/%s", (int)len, target, rest ? rest : "");
        free(pending);
        pending = rest;
    }
    return str_take(&done.data);
}

char *path_resolve(int root, const char *path)
{
    return walk(&root, "", path, NULL);
}

char *path_clean(const char *path)
{
    return walk(NULL, "", path, NULL);
}

char *path_follow(const char *dir, const char *path, struct strv *links)
{
    scoped_fd root = open("/", O_PATH | O_CLOEXEC);
    scoped_str resolved = root < 0 ? NULL : walk(&root, dir + (*dir == '/'), path, links);
    return resolved ? xasprintf("/%s", resolved) : NULL;
}

char *path_absolute(const char *path)
{
    scoped_str cwd = path[0] == '/' ? xstrdup("") : getcwd(NULL, 0);
    return cwd ? path_follow(cwd, path, NULL) : NULL;
}

bool path_within(const char *path, const char *dir)
{
    const char *rest = str_after(path, dir);
    return rest && (!*rest || *rest == '/' || !*dir || rest[-1] == '/');
}

const char *path_below(const char *path, const char *dir)
{
    if (!path || !path_within(path, dir))
        return NULL;
    path += strlen(dir);
    return path + (*path == '/');
}

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_parent(const char *path)
{
    size_t len = (size_t)(path_base(path) - path);
    return xstrndup(path, len > 1 ? len - 1 : len);
}

char *path_join(const char *dir, const char *name)
{
    size_t dir_len = strlen(dir), name_len = strlen(name), joint = dir_len && !str_is(dir, "/");
    char *path = xrealloc(NULL, dir_len + joint + name_len + 1);
    memcpy(mempcpy(mempcpy(path, dir, dir_len), "/", joint), name, name_len + 1);
    return path;
}

bool path_next_prefix(const char *path, struct buf *prefix)
{
    const char *rest = path + prefix->len;
    if (*rest)
        buf_add(prefix, rest, 1 + strcspn(rest + 1, "/"));
    return *rest;
}

int make_dirs(int root, const char *path, mode_t mode)
{
    scoped_fd dir = open_resolved(root, path, O_PATH | O_DIRECTORY);
    if (dir >= 0 || errno != ENOENT)
        return fd_take(&dir);
    scoped_str names = xstrdup(path);
    for (char *rest = names, *name; (name = strsep(&rest, "/"));) {
        int parent = dir < 0 ? root : dir;
        if (mkdirat(parent, name, mode) < 0 && errno != EEXIST)
            return -1;
        int next = open_resolved(parent, name, O_PATH | O_DIRECTORY);
        fd_drop(&dir);
        if ((dir = next) < 0)
            return -1;
    }
    return fd_take(&dir);
}

/* Opens a directory that is about to go, whatever its mode. */
static int open_doomed(int dir, const char *name)
{
    scoped_fd fd = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    if (fd >= 0 && (fstat(fd, &info) < 0 || (info.st_mode & 0700) != 0700))
        chmod(fd_link(fd).path, 0700); /* if this fails, the removal says so */
    return fd_take(&fd);
}

/* Unlinks entries until one is a directory with something in it. Returns 1 with its name, or 0 when empty. */
static int clear_dir(int dir, char **blocker)
{
    scoped_dir listing = dir_open(dir, ".");
    if (!listing)
        return -1;
    for (struct dirent *entry; (entry = dir_next(listing));) {
        if (unlinkat(dir, entry->d_name, 0) == 0 || errno == ENOENT)
            continue;
        if (errno == EISDIR && unlinkat(dir, entry->d_name, AT_REMOVEDIR) == 0)
            continue;
        if (errno != ENOTEMPTY && errno != EEXIST)
            return -1;
        *blocker = xstrdup(entry->d_name);
        return 1;
    }
    return 0;
}

/* AppArmor refuses a whole path of more than 8 KiB, so what lies deep is moved to the top and removed there.
 */
static bool hoist(int dir, const char *name, int top)
{
    struct stat info;
    scoped_fd opened = open_doomed(dir, name);
    scoped_str unique = fstat(opened, &info) < 0 ? NULL : xasprintf("deep-%ju", (uintmax_t)info.st_ino);
    return unique && renameat(dir, name, top, unique) == 0;
}

/* Goes back up by "..", with neither recursion nor an fd per level, and checks that it arrives where it came
 * from. */
static int empty_dir(int top, struct stat **trail)
{
    scoped_fd dir = top < 0 ? -1 : fcntl(top, F_DUPFD_CLOEXEC, 0);
    for (size_t depth = 0; dir >= 0;) {
        scoped_str child = NULL;
        int found = clear_dir(dir, &child), next = -1;
        struct stat info;
        if (found < 0 || (!found && !depth))
            return found;
        if (found && depth == PATH_MAX / (NAME_MAX + 1) - 2 && hoist(dir, child, top))
            continue;
        if (found) {
            if (fstat(dir, array_push(*trail, depth)) == 0)
                next = open_doomed(dir, child);
        } else {
            next = openat(dir, "..", O_PATH | O_CLOEXEC);
            if (next >= 0 && (fstat(next, &info) < 0 || !same_file(&info, &(*trail)[--depth]))) {
                fd_drop(&next);
                errno = ESTALE;
            }
        }
        fd_drop(&dir);
        dir = next;
    }
    return -1;
}

static int try_to_remove(int dir, const char *name)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -1;
    struct stat *trail = NULL;
    scoped_fd top = open_doomed(dir, name);
    int result = empty_dir(top, &trail);
    free(trail);
    return result < 0 ? -1 : unlinkat(dir, name, AT_REMOVEDIR);
}

int remove_tree(int dir, const char *name)
{
    enum {
        TRIES_MAX = 100000
    };
    /* Another process may be removing a part of it, as a box's init does when its supervisor is killed. */
    for (int tries = 1;; tries++) {
        int result = try_to_remove(dir, name);
        if (result == 0 || errno != ENOENT || tries == TRIES_MAX)
            return result;
    }
}
