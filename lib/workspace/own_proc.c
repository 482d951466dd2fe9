#include "workspace/own_proc.h"

#include "base/fd.h"

#define SELF "/proc/self/"

static int held = AT_FDCWD;

/* A path below SELF, as it is given along with `held`. */
static const char *from_held(const char *path)
{
    return held == AT_FDCWD ? path : path + strlen(SELF);
}

int own_proc_hold(void)
{
    return (held = open(SELF, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0 ? -1 : 0;
}

int own_proc_open(const char *name, int flags)
{
    scoped_str path = xasprintf(SELF "%s", name);
    return openat(held, from_held(path), flags | O_CLOEXEC);
}

int own_fd_reopen(int fd, int flags)
{
    return openat(held, from_held(fd_link(fd).path), flags | O_CLOEXEC);
}

int own_fd_link(int fd, int dir, const char *name)
{
    return linkat(held, from_held(fd_link(fd).path), dir, name, AT_SYMLINK_FOLLOW);
}
