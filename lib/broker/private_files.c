/* What a C library looks for in a directory that all share, whatever the environment says: semaphores and
 * shared memory in /dev/shm, a tmpfile in /tmp, and a new terminal in /dev/pts. Landlock keeps a box out of
 * all three, so the first two are put in its temporary directory, and the last is opened for it. Any other
 * path is Landlock's to judge. */
#include <stdio.h>
#include <sys/ioctl.h>

#include "broker/caller.h"

#define SHARED_PREFIX ".shm."

struct request {
    char name[NAME_MAX + 1], new_name[NAME_MAX + 1]; /* in the temporary directory */
    int flags;
    mode_t mode;
};

static bool read_shared_name(struct caller *caller, uint64_t address, char name[NAME_MAX + 1])
{
    char path[sizeof "/dev/shm/" + NAME_MAX - sizeof SHARED_PREFIX];
    const char *rest =
        caller_read_text(caller, address, path, sizeof path) < 0 ? NULL : str_after(path, "/dev/shm/");
    return rest && *rest && !strchr(rest, '/') && snprintf(name, NAME_MAX + 1, SHARED_PREFIX "%s", rest) > 0;
}

static long open_private(struct caller *caller, void *context)
{
    const struct request *request = context;
    struct stat info;
    /* The code may have put a symlink or a FIFO there. */
    int flags = request->flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    scoped_fd file = openat(caller->broker->temporary, request->name, flags, request->mode & 0777);
    if (file < 0)
        return -errno;
    if (fstat(file, &info) < 0 || !S_ISREG(info.st_mode) || fcntl(file, F_SETFL, request->flags) < 0)
        return -EINVAL;
    return as_answer(caller_give(caller, file, -1, request->flags));
}

/* `args` starts with the path. */
static long answer_open(struct caller *caller, const __u64 *args)
{
    struct request request = {".", .flags = (int)args[1], (mode_t)args[2]};
    char path[sizeof "/tmp"];
    bool is_private = (request.flags & O_TMPFILE) == O_TMPFILE
                          ? caller_read_text(caller, args[0], path, sizeof path) == 0 && str_is(path, "/tmp")
                          : read_shared_name(caller, args[0], request.name);
    return is_private ? caller_act_as(caller, open_private, &request) : LET_THROUGH;
}

static long answer_link(struct caller *caller, uint64_t old, uint64_t new)
{
    struct request request;
    int dir = caller->broker->temporary;
    return read_shared_name(caller, old, request.name) && read_shared_name(caller, new, request.new_name)
               ? as_answer(linkat(dir, request.name, dir, request.new_name, 0))
               : LET_THROUGH;
}

static long answer_unlink(struct caller *caller, uint64_t path)
{
    char name[NAME_MAX + 1];
    return read_shared_name(caller, path, name) ? as_answer(unlinkat(caller->broker->temporary, name, 0))
                                                : LET_THROUGH;
}

static long open_far_side(struct caller *caller, void *unused)
{
    (void)unused;
    char path[32];
    int master = (int)caller->args[0], flags = (int)caller->args[2];
    long number = caller_fd_fact(caller, master, "tty-index:", 10);
    snprintf(path, sizeof path, "/dev/pts/%ld", number);
    scoped_fd terminal =
        number < 0 ? -1 : open(path, (flags & O_ACCMODE) | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    /* Had the master been closed meanwhile, the number could be that of another's terminal. */
    if (terminal < 0 || caller_fd_fact(caller, master, "tty-index:", 10) != number ||
        fcntl(terminal, F_SETFL, flags & O_NONBLOCK) < 0)
        return -EIO;
    return as_answer(caller_give(caller, terminal, -1, flags));
}

long answer_on_private_files(struct caller *caller)
{
    const __u64 *args = caller->args;
    switch (caller->number) {
#ifdef SYS_open
    case SYS_open:
        return answer_open(caller, args);
    case SYS_link:
        return answer_link(caller, args[0], args[1]);
    case SYS_unlink:
        return answer_unlink(caller, args[0]);
#endif
    case SYS_openat:
        return answer_open(caller, args + 1);
    case SYS_linkat:
        return answer_link(caller, args[1], args[3]);
    case SYS_unlinkat:
        return answer_unlink(caller, args[1]);
    case SYS_ioctl: /* TIOCGPTPEER */
        return caller_act_as(caller, open_far_side, NULL);
    default:
        return NOT_MINE;
    }
}
