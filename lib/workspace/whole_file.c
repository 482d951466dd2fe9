#include "workspace/whole_file.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/random.h"
#include "workspace/own_proc.h"

static char *temporary_name(const struct whole_file *file)
{
    return file->name_to_be ? xstrdup(file->name_to_be) : xasprintf(".kern-%016" PRIx64, random_number());
}

static int open_named(struct whole_file *file, mode_t mode)
{
    scoped_str name = temporary_name(file);
    if ((file->fd = openat(file->dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)) >= 0)
        file->name = str_take(&name);
    return file->fd;
}

int whole_file_open_as(struct whole_file *file, int dir, const char *temporary, const struct stat *replaced)
{
    mode_t mode = replaced ? 0600 : 0666;
    *file =
        (struct whole_file){openat(dir, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, mode), dir, NULL, temporary};
    if (file->fd < 0 && (errno != EOPNOTSUPP || open_named(file, mode) < 0))
        return -1;
    if (!replaced)
        return 0;
    if (fchown(file->fd, replaced->st_uid, replaced->st_gid) < 0 && errno != EPERM && errno != EINVAL)
        return -1;
    return fchmod(file->fd, replaced->st_mode & 0777);
}

int whole_file_publish(struct whole_file *file, int dir, const char *name)
{
    if (!file->name) { /* a link cannot replace a file */
        scoped_str temporary = temporary_name(file);
        if (own_fd_link(file->fd, file->dir, temporary) < 0)
            return -1;
        file->name = str_take(&temporary);
    }
    if (close(fd_take(&file->fd)) < 0 || renameat(file->dir, file->name, dir, name) < 0)
        return -1;
    free(str_take(&file->name));
    return 0;
}

void whole_file_drop(struct whole_file *file)
{
    fd_drop(&file->fd);
    if (file->name)
        unlinkat(file->dir, file->name, 0);
    free(str_take(&file->name));
}
