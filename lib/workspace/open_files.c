#include "workspace/open_files.h"

#include <ctype.h>
#include <stdio.h>

#include "base/fd.h"

enum {
    PROCESS_COST = 16,
    FD_COST = 2
};

static void add_written_fds(struct open_files *found, int process)
{
    scoped_dir fds = dir_open(process, "fd");
    for (struct dirent *fd; (fd = dir_next(fds)); found->cost += FD_COST) {
        struct stat link;
        struct statx file;
        /* The link's own mode tells how the file was opened. A server that is down must not be asked. */
        if (fstatat(dirfd(fds), fd->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0 && link.st_mode & S_IWUSR &&
            statx(dirfd(fds), fd->d_name, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &file) == 0 &&
            S_ISREG(file.stx_mode))
            *array_push(found->inodes, found->count) = file.stx_ino;
    }
}

/* A mapping that is read-only counts too, as mprotect(2) may make it writable. */
static void add_shared_mappings(struct open_files *found, int process)
{
    scoped_fd fd = openat(process, "maps", O_RDONLY | O_CLOEXEC);
    FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
    if (!maps)
        return;
    fd_take(&fd);
    scoped_str line = NULL;
    for (size_t room = 0; getline(&line, &room, maps) > 0; found->cost++) {
        const char *mode = strchr(line, ' ');
        unsigned long long inode;
        if (mode && strnlen(mode, 5) == 5 && mode[4] == 's' && sscanf(mode, "%*s %*s %*s %llu", &inode) == 1)
            *array_push(found->inodes, found->count) = inode;
    }
    fclose(maps);
}

static int inode_order(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

int open_files_find(struct open_files *found)
{
    *found = (struct open_files){0};
    scoped_dir processes = dir_open(AT_FDCWD, "/proc");
    if (!processes)
        return -1;
    for (struct dirent *entry; (entry = dir_next(processes));) {
        if (!isdigit((unsigned char)*entry->d_name))
            continue;
        scoped_fd process = openat(dirfd(processes), entry->d_name, O_PATH | O_CLOEXEC);
        found->cost += PROCESS_COST;
        /* In this order, a file that is mapped and closed meanwhile is seen as one or the other. */
        add_written_fds(found, process);
        add_shared_mappings(found, process);
    }
    if (found->count)
        qsort(found->inodes, found->count, sizeof *found->inodes, inode_order);
    return 0;
}

bool open_files_have(const struct open_files *found, uint64_t inode)
{
    return found->count && bsearch(&inode, found->inodes, found->count, sizeof inode, inode_order);
}

void open_files_free(struct open_files *found)
{
    free(found->inodes);
    *found = (struct open_files){0};
}
