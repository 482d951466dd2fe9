#include "workspace/cell_file.h"

#include <fnmatch.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/path.h"

/* With the sticky bit and no lock, a file is one that a killed kern-cell has left. */
#define MODE (S_ISVTX | 0644)

enum {
    NAMES_MAX = 1000
};

static void remove_if_left_over(int dir, const char *name)
{
    struct stat info;
    scoped_fd file = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file >= 0 && fstat(file, &info) == 0 && S_ISREG(info.st_mode) && (info.st_mode & S_ISVTX) &&
        flock(file, LOCK_EX | LOCK_NB) == 0)
        unlinkat(dir, name, 0);
}

/* Sets errno. */
static int add_copy(struct cell_file *file, const char *extension, const struct buf *code)
{
    scoped_str name = xasprintf("%s%s", file->stem, extension);
    for (size_t i = 0; i < file->count; i++)
        if (str_is(file->copies[i].name, name))
            return 0;
    remove_if_left_over(file->dir, name);
    int fd = openat(file->dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -1;
    *array_push(file->copies, file->count) = (struct cell_copy){str_take(&name), fd};
    flock(fd, LOCK_EX | LOCK_NB);
    fchmod(fd, MODE);
    return write_all(fd, code->data, code->len);
}

static void remove_copies(struct cell_file *file)
{
    while (file->count) {
        struct cell_copy *copy = &file->copies[--file->count];
        unlinkat(file->dir, copy->name, 0);
        close(copy->lock);
        free(copy->name);
    }
}

struct cell_file cell_file_make(const struct volume *workspace, const struct buf *code,
                                const char *const *wanted)
{
    struct cell_file file = {"__cell__", .dir = -1};
    const char *const *pair = wanted;
    for (int number = 1; *pair && number < NAMES_MAX;) {
        bool is_wanted = code->len && memmem(code->data, code->len, pair[0], strlen(pair[0]));
        if (is_wanted && file.dir < 0)
            file.dir = volume_open_path(workspace, "", O_PATH | O_DIRECTORY);
        if (!is_wanted || add_copy(&file, pair[1], code) == 0) {
            pair += 2;
            continue;
        }
        bool is_taken = errno == EEXIST;
        remove_copies(&file);
        if (!is_taken)
            break;
        snprintf(file.stem, sizeof file.stem, "__cell_%d__", ++number);
        pair = wanted;
    }
    if (!file.count)
        fd_drop(&file.dir);
    return file;
}

void cell_file_remove(struct cell_file *file)
{
    bool has_dir = file->count;
    remove_copies(file);
    if (has_dir)
        close(file->dir);
    free(file->copies);
    file->copies = NULL;
}

bool is_cell_file(const char *path)
{
    return fnmatch("__cell_*_.*", path, FNM_PATHNAME) == 0;
}
