/* The verdict's file may lie in a volume, where the box can put anything in its place. */
#include "supervisor/verdict_sink.h"

#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/opt.h"
#include "base/path.h"

/* The fd that a path such as /dev/stdout stands for, or -1. Opening it again would fail for a socket, and for
 * a redirected file would write over the program's output. */
static int named_fd(const char *path)
{
    const char *number = str_after(path, "/dev/fd/");
    int fd = -1;
    if (number || (number = str_after(path, "/proc/self/fd/")))
        return opt_fd(number, &fd) < 0 ? -1 : fd;
    return str_is(path, "/dev/stdout") ? 1 : str_is(path, "/dev/stderr") ? 2 : -1;
}

/* A FIFO that an earlier box left behind has no reader, and must not hang this run. */
static int open_stream(const char *path)
{
    for (int64_t give_up = now() + 2 * SECOND;; nap(5 * MS)) {
        int fd = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (fd >= 0)
            return fd;
        if (errno != ENXIO || now() > give_up)
            return fail("open %s for the verdict: %s", path,
                        errno == ENXIO ? "nothing reads from it" : strerror(errno));
    }
}

int verdict_sink_open(struct verdict_sink *sink, const struct settings *settings)
{
    const char *path = settings->verdict_path;
    int fd = settings_has(settings, SETTING(verdict_fd)) ? settings->verdict_fd : -1;
    if (path && fd >= 0)
        return fail("--verdict and --verdict-fd exclude each other; give one");
    *sink = (struct verdict_sink){.fd = path ? named_fd(path) : fd, .dir = -1, .path = path};
    if (sink->fd >= 0 && !(fcntl(sink->fd, F_GETFL) & (O_WRONLY | O_RDWR)))
        return fail("fd %d is not open for writing; redirect it, as in %d>FILE", sink->fd, sink->fd);
    if (sink->fd >= 0 || !path)
        return 0;
    struct stat info;
    if (stat(path, &info) == 0 && (S_ISCHR(info.st_mode) || S_ISFIFO(info.st_mode)))
        return (sink->fd = open_stream(path)) < 0 ? -1 : 0;
    /* What is there now will be replaced. */
    mode_t type = lstat(path, &info) == 0 ? info.st_mode & S_IFMT : errno == ENOENT ? S_IFREG : 0;
    if (!type)
        return fail("write the verdict to %s: %m", path);
    if (!*path_base(path) || type == S_IFDIR || type == S_IFBLK || type == S_IFCHR)
        return fail("write the verdict to %s: it is a %s; name a file", path,
                    type == S_IFBLK || type == S_IFCHR ? "device" : "directory");
    scoped_str parent = path_parent(path);
    scoped_fd dir = open(*parent ? parent : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 || fstat(dir, &info) < 0 || faccessat(dir, ".", W_OK, 0) < 0)
        return fail("write the verdict to %s: %m", path);
    sink->dir_mode = info.st_mode & 07777;
    sink->dir = fd_take(&dir);
    return 0;
}

void verdict_sink_close(struct verdict_sink *sink)
{
    if (sink->fd > 2)
        fd_drop(&sink->fd);
    fd_drop(&sink->dir);
}

/* With no file under another name, which a SIGKILL would leave behind. Not every filesystem can. */
static int link_in_place(int dir, const char *name, const char *line)
{
    scoped_fd file = openat(dir, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    if (file < 0 || write_all(file, line, strlen(line)) < 0)
        return -1;
    unlinkat(dir, name, 0);
    return linkat(AT_FDCWD, fd_link(file).path, dir, name, AT_SYMLINK_FOLLOW);
}

static int replace_file(const struct verdict_sink *sink, const char *line)
{
    const char *name = path_base(sink->path);
    scoped_str unfinished = xasprintf(".kern-verdict-%d-%llx", getpid(), (long long)now());
    struct stat info;
    if (faccessat(sink->dir, ".", W_OK | X_OK, 0) < 0)
        chmod(fd_link(sink->dir).path, sink->dir_mode); /* the box has closed the directory */
    if (fstatat(sink->dir, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(info.st_mode))
        remove_tree(sink->dir, name);
    if (link_in_place(sink->dir, name, line) == 0)
        return 0;
    if (create_file(sink->dir, unfinished, 0666, line, strlen(line)) == 0 &&
        renameat(sink->dir, unfinished, sink->dir, name) == 0)
        return 0;
    /* No file is better than one that the box wrote. */
    int cause = errno;
    unlinkat(sink->dir, unfinished, 0);
    unlinkat(sink->dir, name, 0);
    errno = cause;
    return -1;
}

/* One line: the fault, then whatever else could explain a failure. */
static void say_outcome(const struct verdict *verdict)
{
    scoped_buf line = {0};
    if (verdict->fault)
        buf_printf(&line, "%s: %s", fault_name(verdict->fault), verdict->message);
    for (size_t i = 0; verdict->exit_code && i < verdict->notes.count; i++)
        buf_printf(&line, line.len ? " (note: %s)" : "note: %s", verdict->notes.items[i]);
    for (size_t i = 0; verdict->exit_code && i < verdict->egress_denied.count; i++)
        buf_printf(&line, "%s%s",
                   i          ? ", "
                   : line.len ? "; --egress-allow refused "
                              : "note: --egress-allow refused ",
                   verdict->egress_denied.items[i]);
    if (line.len)
        say("%s", line.data);
}

void verdict_deliver(const struct verdict *verdict, struct verdict_sink *sink)
{
    say_as("kern");
    signal(SIGPIPE, SIG_IGN);
    bool wanted = sink->fd >= 0 || sink->dir >= 0;
    int code = verdict->exit_code;
    bool never_ran = verdict->fault == FAULT_STARTUP_FAILED || verdict->fault == FAULT_EXEC_FAILED;
    if (!wanted || (never_ran && !sink->quiet))
        say_outcome(verdict);
    if (wanted && !verdict->delivered) {
        scoped_str line = verdict_json(verdict);
        if ((sink->fd >= 0 ? write_all(sink->fd, line, strlen(line)) : replace_file(sink, line)) < 0 &&
            !sink->quiet) {
            say("write the verdict: %m; it is %s", line);
            code = code ? code : 1;
        }
    }
    /* A shell ends its own loop or script only if the command died of the Ctrl-C. */
    if (verdict->interrupted) {
        sigset_t interrupt;
        sigemptyset(&interrupt);
        sigaddset(&interrupt, SIGINT);
        sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
        kill(getpid(), SIGINT);
    }
    _exit(code);
}
