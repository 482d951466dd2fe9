#include "named/names.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/procs.h"
#include "base/state.h"
#include "image/store.h"

#define DIRECTORY "sandboxes"
#define SINGLE_RUN "run"
/* A holder does not listen while it starts, nor while it removes its files. */
#define PATIENCE (30 * SECOND)

static struct {
    char *dir;
    const char *name;
    int file;
} own;

/* Files are made and removed only under this lock, so that nobody takes a name by a file that is gone. */
static int lock_directory(const char *path)
{
    return path ? lock_named_dir(AT_FDCWD, path, LOCK_EX) : -1;
}

static char *directory_path(void)
{
    scoped_str store = state_store_path();
    return store ? path_join(store, DIRECTORY) : NULL;
}

static int open_name(int dir, const char *name)
{
    return openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

/* 0 for none. One in a PID namespace that this process cannot see is -1. */
static pid_t holder_of(int file)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(file, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK ? 0 : lock.l_pid ?: -1;
}

static void sweep(int dir)
{
    scoped_dir listing = dir < 0 ? NULL : dir_open(dir, ".");
    for (struct dirent *entry; (entry = dir_next(listing));) {
        scoped_fd file = open_name(dir, entry->d_name);
        if (file >= 0 && !holder_of(file))
            unlinkat(dir, entry->d_name, 0);
    }
}

void names_sweep(void)
{
    scoped_str path = directory_path();
    scoped_fd dir = lock_directory(path);
    sweep(dir);
}

int name_claim(const char *name)
{
    scoped_str path = store_other_dir(DIRECTORY);
    if (!path)
        return -1;
    scoped_fd dir = lock_directory(path);
    sweep(dir);
    scoped_fd file = dir < 0 ? -1 : openat(dir, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 && errno == EEXIST)
        return fail("the name %s is taken; choose another, or end that one with: kern stop %s", name, name);
    if (file < 0 || fcntl(file, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return fail("take the name %s in %s: %m", name, path);
    own = (__typeof__(own)){str_take(&path), name, fd_take(&file)};
    return 0;
}

bool name_is_held(void)
{
    return own.dir;
}

int name_point_at(const char *socket)
{
    const char *text = socket ?: SINGLE_RUN;
    return write_all(own.file, text, strlen(text)) < 0 ? fail("write down the name %s: %m", own.name) : 0;
}

void name_release(void)
{
    scoped_str path = str_take(&own.dir);
    scoped_fd dir = lock_directory(path);
    if (dir >= 0)
        unlinkat(dir, own.name, 0);
}

/* `address` gets what the file says. */
static pid_t look_up(const char *name, struct sockaddr_un *address)
{
    scoped_str dir = directory_path();
    scoped_str path = dir && !strchr(name, '/') ? path_join(dir, name) : NULL;
    scoped_fd file = path ? open_name(AT_FDCWD, path) : -1;
    pid_t holder = file < 0 ? 0 : holder_of(file);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (holder && read(file, address->sun_path, sizeof address->sun_path - 1) >= 0)
        return holder;
    errno = ESRCH;
    error_set("no sandbox is named %.200s; it may have ended, and kern ps lists those that there are", name);
    return 0;
}

pid_t name_holder(const char *name)
{
    return look_up(name, &(struct sockaddr_un){0});
}

static bool leads_to(int connection, pid_t holder)
{
    struct ucred peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.pid == holder && peer.uid == geteuid();
}

int name_connect(const char *name)
{
    struct sockaddr_un address;
    pid_t holder;
    for (int64_t give_up = now() + PATIENCE; (holder = look_up(name, &address)); nap(5 * MS)) {
        if (str_is(address.sun_path, SINGLE_RUN))
            return errno = EEXIST, fail("%s is a single run, which takes no other command; kern start makes "
                                        "a sandbox that does",
                                        name);
        if (holder < 0)
            return errno = EEXIST,
                   fail("the sandbox %s belongs to another container or machine; choose another name", name);
        scoped_fd connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (connect(connection, (struct sockaddr *)&address, sizeof address) == 0 &&
            leads_to(connection, holder))
            return fd_take(&connection);
        if (now() > give_up)
            return fail("reach the sandbox %s: %m; end it with: kern stop %s", name, name);
    }
    return -1;
}

int name_stop(const char *name)
{
    pid_t holder = name_holder(name);
    scoped_fd process = holder > 0 ? pidfd_of(holder) : -1;
    if (!holder)
        return -1;
    /* By now the pid could be another's. */
    if (name_holder(name) != holder)
        return 0;
    /* One that is stopped could not act on the first. */
    if (pidfd_signal(process, SIGTERM) < 0 || pidfd_signal(process, SIGCONT) < 0)
        return errno == ESRCH ? 0 : fail("signal the process of %s: %m", name);
    if (wait_readable(process, 2 * PATIENCE) <= 0 && pidfd_signal(process, SIGKILL) == 0)
        wait_readable(process, PATIENCE);
    names_sweep();
    return 0;
}
