#include "box/streams.h"

#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <termios.h>

#include "base/fd.h"
#include "base/status.h"
#include "rootfs/mount.h"
#include "spec/wording.h"

static int relay(enum relay_kind kind, int from, int to)
{
    return status_send(
        (struct report){.kind = REPORT_RELAY, .relay = kind, .fds = {from, to}, .fd_count = 2});
}

static int replace(int fd, int with)
{
    return with < 0 || dup2(with, fd) < 0 ? fail("set up fd %d: %m", fd) : 0;
}

static int through_pipe(int fd)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail("make a pipe: %m");
    scoped_fd outer = ends[fd == 0];
    scoped_fd inner = ends[fd != 0];
    return (fd == 0 ? relay(RELAY_INPUT, fd, outer) : relay(RELAY_OUTPUT, outer, fd)) < 0
               ? -1
               : replace(fd, inner);
}

/* A file stays a file, as programs seek in it and ask for its size; but it is opened through a read-only
 * mount. Landlock keeps it from being written without one. */
static int reopen_read_only(const struct stat *original, bool can_mount)
{
    struct stat info;
    scoped_str path = fd_path(0);
    scoped_fd mount = !path       ? -1
                      : can_mount ? mount_clone(AT_FDCWD, path, MOUNT_READ_ONLY)
                                  : open(path, O_PATH | O_CLOEXEC);
    if (mount < 0 || fstat(mount, &info) < 0 || !same_file(&info, original))
        return -1;
    scoped_fd file = open(fd_link(mount).path, O_RDONLY | O_CLOEXEC);
    return file < 0 || lseek(file, lseek(0, 0, SEEK_CUR), SEEK_SET) < 0 ? -1 : fd_take(&file);
}

static int prepare_file_input(const struct stat *info, bool can_mount)
{
    if (!info->st_nlink) /* a here-document, which nobody else can see */
        return 0;
    scoped_fd file = reopen_read_only(info, can_mount);
    if (file < 0)
        return through_pipe(0);
    return relay(RELAY_OFFSET, file, 0) < 0 ? -1 : replace(0, file);
}

static bool passes(int fd, const struct stat *info)
{
    struct statfs filesystem;
    /* Another user's pipe cannot be opened again. */
    if (S_ISFIFO(info->st_mode))
        return fstatfs(fd, &filesystem) == 0 && filesystem.f_type == PIPEFS_MAGIC &&
               access(fd_link(fd).path, fd ? W_OK : R_OK) == 0;
    return S_ISCHR(info->st_mode) && isatty(fd);
}

int streams_prepare(bool is_null[3], bool can_mount)
{
    struct stat info[3];
    bool output_relayed = false;
    for (int fd = 0; fd < 3; fd++) {
        if (fstat(fd, &info[fd]) < 0)
            return fail("examine fd %d: %m", fd);
        if (S_ISDIR(info[fd].st_mode))
            return fail("fd %d is a directory, which would lead out of the box; mount it with %s", fd,
                        WORD(volumes));
        is_null[fd] = S_ISCHR(info[fd].st_mode) && info[fd].st_rdev == makedev(1, 3);
        if (is_null[fd] || passes(fd, &info[fd]))
            continue;
        int result;
        if (fd == 0 && S_ISREG(info[0].st_mode))
            result = prepare_file_input(&info[0], can_mount);
        else if (fd == 2 && output_relayed && same_file(&info[1], &info[2]))
            result = replace(2, 1); /* one pipe keeps their order */
        else
            result = through_pipe(fd);
        if (result < 0)
            return -1;
        output_relayed = fd == 1;
    }
    return 0;
}

int streams_finish(const bool is_null[3])
{
    scoped_fd null = -1;
    for (int fd = 0; fd < 3; fd++) {
        if (is_null[fd] && null < 0)
            null = open("/dev/null", O_RDWR | O_CLOEXEC);
        if (is_null[fd] && replace(fd, null) < 0)
            return -1;
    }
    return 0;
}

int streams_open_terminal(void)
{
    struct winsize size = {.ws_row = 24, .ws_col = 80};
    struct termios mode;
    ioctl(0, TIOCGWINSZ, &size);
    scoped_fd master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    scoped_fd terminal =
        master < 0 || unlockpt(master) < 0 ? -1 : ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal < 0 || ioctl(terminal, TIOCSWINSZ, &size) < 0 || ioctl(terminal, TIOCSCTTY, 0) < 0)
        return fail("open a terminal: %m");
    if (tcgetattr(0, &mode) == 0)
        tcsetattr(terminal, TCSANOW, &mode);
    if (relay(RELAY_KEYS, 0, master) < 0 || relay(RELAY_OUTPUT, master, 1) < 0)
        return -1;
    for (int fd = 0; fd < 3; fd++)
        if (replace(fd, terminal) < 0)
            return -1;
    return 0;
}
