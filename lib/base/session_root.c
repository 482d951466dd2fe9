#include "base/session_root.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/state.h"

enum {
    TRIES_MAX = 100000
};

const char *session_root_parent(void)
{
    return env_value("TMPDIR") ? env_value("TMPDIR") : "/tmp";
}

bool is_private_dir(const struct stat *info)
{
    return S_ISDIR(info->st_mode) && info->st_uid == geteuid() && (info->st_mode & 0777) == 0700;
}

int session_root_open(void)
{
    const char *parent = session_root_parent();
    /* Anyone can take a name there first. The next free one then serves, so that a sweep still finds it. */
    for (int tries = 0, taken = 0; tries < TRIES_MAX; tries++) {
        scoped_str path = taken ? xasprintf("%s/" SESSION_ROOT_PREFIX "%u.%d", parent, caller_uid(), taken)
                                : xasprintf("%s/" SESSION_ROOT_PREFIX "%u", parent, caller_uid());
        bool made = mkdir(path, 0700) == 0;
        if (!made && errno != EEXIST)
            return fail("make a directory in %s: %m; set TMPDIR to one that you can write to", parent);
        struct stat info;
        scoped_fd root = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (root >= 0 && fstat(root, &info) == 0 && is_private_dir(&info))
            return fd_take(&root);
        if (root < 0 && errno == ENOENT)
            continue;
        if (root < 0 && errno != EACCES && errno != ENOTDIR && errno != ELOOP)
            return fail("open %s: %m", path);
        if (made) {
            rmdir(path);
            break;
        }
        taken++;
    }
    return fail("%s cannot hold a private directory; check the umask, or set TMPDIR to another", parent);
}

char *session_root_pin(const char *source)
{
    scoped_str top = path_absolute(source);
    scoped_str parent = path_absolute(session_root_parent());
    for (int tries = 0; top && parent && path_within(parent, top) && tries < TRIES_MAX; tries++) {
        scoped_fd root = session_root_open();
        if (root < 0)
            break; /* then no session can be made there either */
        if (mknodat(root, "kept", S_IFREG | 0600, 0) < 0 && errno == ENOENT)
            continue;
        scoped_str path = fd_path(root);
        return path && path_within(path, top) ? xstrdup(path + strlen(top) + !str_is(top, "/")) : NULL;
    }
    return NULL;
}

void session_root_remove(int dir)
{
    scoped_str path = fd_path(dir);
    scoped_str parent = path ? path_parent(path) : NULL;
    /* A number that has gone stale could be that of any file. */
    if (path && strstr(parent, "/" SESSION_ROOT_PREFIX) && remove_tree(AT_FDCWD, path) == 0 &&
        str_after(path_base(parent), SESSION_ROOT_PREFIX))
        rmdir(parent);
}

int open_nameless(void)
{
    const char *dir = session_root_parent();
    int file = open(dir, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (file >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
        return file;
    scoped_str path = xasprintf("%s/kern-spool.XXXXXX", dir);
    scoped_fd named = mkostemp(path, O_CLOEXEC);
    return named < 0 || unlink(path) < 0 ? -1 : fd_take(&named);
}
