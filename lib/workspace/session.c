/* A session's users each hold a shared flock on its directory, and only a holder of the exclusive lock
 * removes it. So whoever has the shared lock, and then still finds the directory under its name, can rely on
 * it. */
#include "workspace/session.h"

#include <inttypes.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/random.h"
#include "base/session_root.h"

enum {
    NAME_LEN = 16,
    TRIES_MAX = 1000,
    LIVE_PROBES_MAX = 16
};

static bool is_session_name(const char *name)
{
    return strlen(name) == NAME_LEN && strspn(name, "0123456789abcdef") == NAME_LEN;
}

static bool remove_if_unused(int dir, const char *path)
{
    scoped_fd lock = lock_named_dir(dir, path, LOCK_EX | LOCK_NB);
    return lock >= 0 && remove_tree(dir, path) == 0;
}

/* Among many live sessions it looks at a random stretch, so that the cost of a new one stays flat. */
static void sweep(int root, const char *own)
{
    scoped_strv names = {0};
    scoped_dir listing = dir_open(root, ".");
    for (struct dirent *entry; (entry = dir_next(listing));)
        if (is_session_name(entry->d_name) && !str_is(entry->d_name, own))
            strv_add(&names, entry->d_name);
    size_t start = names.count > LIVE_PROBES_MAX ? random_number() % names.count : 0;
    for (size_t i = 0, live = 0; i < names.count && live < LIVE_PROBES_MAX; i++)
        live += !remove_if_unused(root, names.items[(start + i) % names.count]);
}

int session_create(struct session *session)
{
    *session = (struct session){.lock = -1};
    /* Until the lock is held, a leaver may remove the root, and a sweep the new directory. */
    for (int tries = 0; tries < TRIES_MAX; tries++) {
        scoped_fd root = session_root_open();
        if (root < 0)
            return -1;
        scoped_str name = xasprintf("%0*" PRIx64, NAME_LEN, random_number());
        scoped_fd lock = mkdirat(root, name, 0700) < 0 ? -1 : lock_named_dir(root, name, LOCK_SH);
        if (lock < 0 && (errno == ENOENT || errno == EEXIST))
            continue;
        if (lock < 0 || !(session->path = fd_path(lock))) {
            error_set("make a private directory in %s: %m; set TMPDIR to another", session_root_parent());
            unlinkat(root, name, AT_REMOVEDIR);
            return -1;
        }
        session->lock = fd_take(&lock);
        sweep(root, name);
        return 0;
    }
    return fail("make a private directory in %s: something keeps removing it", session_root_parent());
}

void session_sweep(void)
{
    struct session session;
    if (session_create(&session) == 0)
        session_leave(&session);
}

/* The last to leave removes the directory, so nothing else may pass for one. */
static bool is_session(const char *path)
{
    scoped_str root = path_parent(path);
    struct stat own, above;
    return is_session_name(path_base(path)) && str_after(path_base(root), SESSION_ROOT_PREFIX) &&
           lstat(root, &above) == 0 && is_private_dir(&above) && lstat(path, &own) == 0 &&
           is_private_dir(&own);
}

int session_join(struct session *session, const char *path)
{
    *session = (struct session){.lock = -1};
    /* Checked first too, as a stranger could hold the lock of a look-alike for ever. */
    scoped_fd lock = is_session(path) ? lock_named_dir(AT_FDCWD, path, LOCK_SH) : -1;
    scoped_str real = lock < 0 ? NULL : fd_path(lock);
    if (!real || !is_session(real))
        return fail("join %.300s: it is no open sandbox of yours", path);
    *session = (struct session){str_take(&real), fd_take(&lock)};
    return 0;
}

char *session_dir(const struct session *session, const char *name)
{
    struct stat info;
    if (fstatat(session->lock, name, &info, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno != ENOENT || (mkdirat(session->lock, name, 0700) < 0 && errno != EEXIST))
            return fail_null("make %s/%s: %m", session->path, name);
    } else if (!S_ISDIR(info.st_mode)) {
        return fail_null("%s/%s is no longer a directory", session->path, name);
    } else if ((info.st_mode & 0700) != 0700 &&
               fchmodat(session->lock, name, (info.st_mode & 01777) | 0700, 0) < 0) {
        return fail_null("open %s/%s to its owner: %m", session->path, name);
    }
    return xasprintf("%s/%s", session->path, name);
}

bool is_session_dir(int dir)
{
    scoped_str path = fd_path(dir);
    scoped_str parent = path ? path_parent(path) : NULL;
    return parent && is_session(parent);
}

void session_leave(struct session *session)
{
    scoped_str path = str_take(&session->path);
    if (!path)
        return;
    /* Not a conversion of the lock, which a forked process may share. Of two who leave at once, each has let
     * go before it asks, so one of them succeeds. */
    fd_drop(&session->lock);
    scoped_str root = path_parent(path);
    if (remove_if_unused(AT_FDCWD, path))
        rmdir(root); /* fails while it holds others */
}
