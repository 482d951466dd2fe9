#include "workspace/workspace.h"

#include <limits.h>
#include <linux/openat2.h>
#include <strings.h>

#include "base/fd.h"
#include "base/path.h"
#include "spec/refuse.h"
#include "workspace/session.h"

static void protect(struct workspace *workspace, const char *const *names, enum protection protection)
{
    for (; *names; names++) {
        struct protected_name *entry = array_push(workspace->guarded, workspace->guarded_count);
        *entry = (struct protected_name){.name = *names, .protection = protection};
        scoped_fd fd = open_restricted(workspace->root, *names, O_PATH, RESOLVE_BENEATH);
        entry->exists = (fd >= 0 && fstat(fd, &entry->info) == 0) ||
                        (!strchr(*names, '/') &&
                         fstatat(workspace->root, *names, &entry->info, AT_SYMLINK_NOFOLLOW) == 0);
    }
}

int workspace_open(struct workspace *workspace, const char *path, bool allow_protected)
{
    *workspace = (struct workspace){.root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    if (workspace->root < 0)
        return fail("open the workspace %s: %m", path);
    if (refuse_source(workspace->root, path) < 0)
        return -1;
    if (!allow_protected) { /* the strictest first */
        protect(workspace, credential_names, PROTECT_HIDDEN);
        protect(workspace, engine_socket_names, PROTECT_HIDDEN);
        if (!is_session_dir(workspace->root)) /* the host runs no hook from a private workspace */
            protect(workspace, (const char *[]){".git", NULL}, PROTECT_READ_ONLY);
    }
    return 0;
}

void workspace_close(struct workspace *workspace)
{
    fd_drop(&workspace->root);
    free(workspace->guarded);
}

/* Without regard to case, as some filesystems are. By inode too: the name may be a symlink to this, or have a
 * short form. `info` may be NULL. */
static const struct protected_name *match(const struct workspace *workspace, const char *path,
                                          const struct stat *info)
{
    for (size_t i = 0; i < workspace->guarded_count; i++) {
        const struct protected_name *entry = &workspace->guarded[i];
        if (strcasecmp(entry->name, path) == 0 || (info && entry->exists && same_file(info, &entry->info)))
            return entry;
    }
    return NULL;
}

bool workspace_hides(const struct workspace *workspace, const char *path, const struct stat *info)
{
    const struct protected_name *entry = match(workspace, path, info);
    return entry && entry->protection == PROTECT_HIDDEN;
}

const struct protected_name *workspace_guard(const struct workspace *workspace, const char *path)
{
    const struct protected_name *strictest = NULL;
    scoped_buf prefix = {0};
    scoped_fd at = fcntl(workspace->root, F_DUPFD_CLOEXEC, 0);
    while (workspace->guarded_count && path_next_prefix(path, &prefix)) {
        struct stat info;
        int next = at < 0 ? -1 : openat(at, path_base(prefix.data), O_PATH | O_NOFOLLOW | O_CLOEXEC);
        fd_drop(&at);
        at = next;
        const struct protected_name *entry =
            match(workspace, prefix.data, at >= 0 && fstat(at, &info) == 0 ? &info : NULL);
        if (entry && (!strictest || entry->protection > strictest->protection))
            strictest = entry;
    }
    return strictest;
}

static const char *after_box_prefix(const char *path)
{
    return path_within(path, WORKSPACE_IN_BOX) ? path + strlen(WORKSPACE_IN_BOX) : NULL;
}

char *workspace_path(const char *given)
{
    const char *inside = given[0] == '/' ? after_box_prefix(given) : given;
    if (!inside)
        return fail_null("it is outside the workspace; give a relative path, or one under " WORKSPACE_IN_BOX);
    scoped_str names = xstrdup(inside);
    long depth = 0;
    for (char *rest = names, *name; (name = strsep(&rest, "/"));) {
        if (strlen(name) > NAME_MAX || strlen(inside) >= PATH_MAX)
            return fail_null("the name is too long");
        depth += str_is(name, "..") ? -1 : *name && !str_is(name, ".");
        if (depth < 0)
            return fail_null("it leads out of the workspace");
    }
    return path_clean(inside);
}

int workspace_lookup_failed(void)
{
    return errno == ELOOP ? fail("the path holds a symlink, and none is followed; give the real path")
                          : fail("%m");
}

int workspace_open_file(const struct workspace *workspace, const char *path, struct stat *info)
{
    scoped_fd found = open_resolved(workspace->root, path, O_PATH);
    if (found < 0 || fstat(found, info) < 0)
        return workspace_lookup_failed();
    if (!S_ISREG(info->st_mode))
        return S_ISDIR(info->st_mode) ? fail("it is a directory") : fail("it is not a regular file");
    /* With O_NONBLOCK, a lease that the box holds is an error and no wait. */
    int fd = open(fd_link(found).path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? fail("%m") : fd;
}

char *workspace_link_target(const char *path, const char *target)
{
    size_t depth = 0;
    for (const char *at = path; *at; at++)
        depth += *at == '/';
    scoped_buf relative = {0};
    if (target[0] == '/') {
        if (!(target = after_box_prefix(target)))
            return NULL;
        for (size_t i = 0; i < depth; i++)
            buf_add(&relative, "../", 3);
        target += strspn(target, "/");
        target = *target ? target : ".";
    }
    buf_add(&relative, target, strlen(target));
    /* After a name, which may be another symlink, there is no telling where ".." leads. */
    scoped_str names = xstrdup(relative.data);
    for (char *rest = names, *name; (name = strsep(&rest, "/"));) {
        if (str_is(name, "..") && !depth--)
            return NULL;
        if (*name && !str_is(name, ".") && !str_is(name, ".."))
            depth = 0;
    }
    return relative.len && relative.len < PATH_MAX ? str_take(&relative.data) : NULL;
}
