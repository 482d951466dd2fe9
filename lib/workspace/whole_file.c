#include "workspace/whole_file.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/random.h"

static char *temporary_name(void)
{
    return xasprintf(".kern-%016" PRIx64, random_number());
}

static int open_named(struct draft *draft, mode_t mode)
{
    scoped_str name = temporary_name();
    if ((draft->fd = openat(draft->dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)) >= 0)
        draft->name = str_take(&name);
    return draft->fd;
}

int draft_open(struct draft *draft, int dir, const struct stat *replaced)
{
    mode_t mode = replaced ? 0600 : 0666;
    *draft = (struct draft){openat(dir, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, mode), dir, NULL};
    if (draft->fd < 0 && (errno != EOPNOTSUPP || open_named(draft, mode) < 0))
        return -1;
    if (!replaced)
        return 0;
    if (fchown(draft->fd, replaced->st_uid, replaced->st_gid) < 0 && errno != EPERM && errno != EINVAL)
        return -1;
    return fchmod(draft->fd, replaced->st_mode & 0777);
}

int draft_publish(struct draft *draft, int dir, const char *name)
{
    if (!draft->name) { /* a link cannot replace a file */
        scoped_str temporary = temporary_name();
        if (linkat(AT_FDCWD, fd_link(draft->fd).path, draft->dir, temporary, AT_SYMLINK_FOLLOW) < 0)
            return -1;
        draft->name = str_take(&temporary);
    }
    if (close(fd_take(&draft->fd)) < 0 || renameat(draft->dir, draft->name, dir, name) < 0)
        return -1;
    free(str_take(&draft->name));
    return 0;
}

void draft_drop(struct draft *draft)
{
    fd_drop(&draft->fd);
    if (draft->name)
        unlinkat(draft->dir, draft->name, 0);
    free(str_take(&draft->name));
}
