#include "supervisor/fd_memory.h"

#include <linux/sock_diag.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>

struct key {
    char text[24];
};

/* Each kind has a filesystem of its own. */
static struct key key_of(mode_t kind, uint64_t inode)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "%x:%llx", (unsigned)(kind & S_IFMT), (unsigned long long)inode);
    return key;
}

static int64_t unread(int fd)
{
    int bytes = 0;
    ioctl(fd, FIONREAD, &bytes);
    return bytes;
}

static void add_socket(struct fd_memory *sum, int socket)
{
    uint32_t figures[SK_MEMINFO_VARS] = {0};
    int family = AF_UNSPEC;
    getsockopt(socket, SOL_SOCKET, SO_MEMINFO, figures, &(socklen_t){sizeof figures});
    getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    if (family == AF_UNIX) {
        sum->unix_sent += figures[SK_MEMINFO_WMEM_ALLOC];
        sum->unix_unread += unread(socket);
    } else {
        sum->buffers += (int64_t)figures[SK_MEMINFO_RMEM_ALLOC] + figures[SK_MEMINFO_WMEM_QUEUED];
    }
}

/* By the link's text, as a look at a file on a dead network mount would hang. */
static mode_t kind_of(int fds, const char *name)
{
    char link[16] = "";
    if (readlinkat(fds, name, link, sizeof link - 1) < 0)
        return 0;
    return str_after(link, "/memfd:")   ? S_IFREG
           : str_after(link, "pipe:")   ? S_IFIFO
           : str_after(link, "socket:") ? S_IFSOCK
                                        : 0;
}

void fd_memory_add(struct fd_memory *sum, const struct proc *proc)
{
    scoped_dir fds = proc_list(proc->thread, "fd");
    scoped_fd process = -1;
    for (struct dirent *entry; (entry = dir_next(fds));) {
        struct stat info;
        mode_t kind = kind_of(dirfd(fds), entry->d_name);
        if (!kind || fstatat(dirfd(fds), entry->d_name, &info, 0) < 0 ||
            strmap_put(&sum->seen, key_of(kind, info.st_ino).text)->number++)
            continue;
        if (kind == S_IFREG) {
            sum->memfds += info.st_blocks * 512;
            continue;
        }
        process = process < 0 ? pidfd_of(proc->pid) : process;
        scoped_fd copy = (int)syscall(SYS_pidfd_getfd, process, strtol(entry->d_name, NULL, 10), 0);
        if (kind == S_IFIFO)
            sum->buffers += unread(copy);
        else
            add_socket(sum, copy);
    }
}

bool fd_memory_has_memfd(const struct fd_memory *sum, uint64_t inode)
{
    return strmap_find(&sum->seen, key_of(S_IFREG, inode).text);
}

int64_t fd_memory_buffers(const struct fd_memory *sum)
{
    return sum->buffers + MAX(sum->unix_sent, sum->unix_unread);
}
