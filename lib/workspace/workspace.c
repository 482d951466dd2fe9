#include "workspace/workspace.h"

#include <limits.h>
#include <strings.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/spelling.h"
#include "spec/refuse.h"
#include "workspace/own_proc.h"
#include "workspace/session.h"

int workspace_open(struct workspace *workspace, const char *path, const char *session, bool allow_protected)
{
    *workspace = (struct workspace){.root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC),
                                    .opened = clock_read(CLOCK_REALTIME_COARSE)};
    if (workspace->root < 0 || !(workspace->path = fd_path(workspace->root)))
        return fail("open the workspace %s: %m", path);
    if (refuse_source(workspace->root, path) < 0)
        return error_caused_by(EACCES), -1;
    if (allow_protected || is_session_dir(workspace->root)) /* all in a private one is the sandbox's own */
        return 0;
    struct guards *guards = &workspace->guards;
    workspace->lookout = lookout_new(workspace->path, session, session != NULL);
    if (!workspace->lookout || lookout_look(workspace->lookout, 0, guards) < 0)
        return -1;
    workspace->guarded_files = xcalloc(guards->count + 1, sizeof *workspace->guarded_files);
    for (size_t i = 0; i < guards->count; i++)
        fstatat(workspace->root, guards->items[i].path, &workspace->guarded_files[i], AT_SYMLINK_NOFOLLOW);
    return 0;
}

void workspace_claim(struct workspace *workspace)
{
    struct guards now = {0};
    if (workspace->lookout)
        lookout_look(workspace->lookout, workspace->opened, &now);
    guards_free(&now);
}

void workspace_close(struct workspace *workspace)
{
    fd_drop(&workspace->root);
    lookout_free(workspace->lookout);
    guards_free(&workspace->guards);
    free(workspace->guarded_files);
    free(workspace->path);
    free(workspace->in_box);
}

/* Without regard to case, as some filesystems are. By inode too, as a name may have a short form. `info` may
 * be NULL. */
static const struct guard *match(const struct workspace *workspace, const char *path, const struct stat *info)
{
    for (size_t i = 0; i < workspace->guards.count; i++) {
        const struct guard *guard = &workspace->guards.items[i];
        if (strcasecmp(guard->path, path) == 0 || (info && same_file(info, &workspace->guarded_files[i])))
            return guard;
    }
    return NULL;
}

const struct guard *workspace_cover(const struct workspace *workspace, const char *path,
                                    const struct stat *info)
{
    const struct guard *guard = match(workspace, path, info);
    /* A walk fails on a closed directory by itself, and says why. */
    return guard && guard_hides(guard) && guard->is.kind != GUARD_CLOSED ? guard : NULL;
}

const struct guard *workspace_guard(const struct workspace *workspace, const char *path)
{
    const struct guard *strictest = guards_at(&workspace->guards, "");
    scoped_buf prefix = {0};
    scoped_fd at = fcntl(workspace->root, F_DUPFD_CLOEXEC, 0);
    while (workspace->guards.count && path_next_prefix(path, &prefix)) {
        struct stat info;
        int next = at < 0 ? -1 : openat(at, path_base(prefix.data), O_PATH | O_NOFOLLOW | O_CLOEXEC);
        fd_drop(&at);
        at = next;
        const struct guard *guard =
            match(workspace, prefix.data, at >= 0 && fstat(at, &info) == 0 ? &info : NULL);
        if (guard && (!strictest || guard->is.kind < strictest->is.kind))
            strictest = guard;
    }
    return strictest;
}

bool workspace_would_gain_git(const struct workspace *workspace, const char *path)
{
    scoped_buf prefix = {0};
    while (workspace->lookout && path_next_prefix(path, &prefix))
        if (strcasecmp(path_base(prefix.data), ".git") == 0)
            return faccessat(workspace->root, prefix.data, F_OK, 0) < 0;
    return false;
}

static const char *after_box_prefix(const char *path)
{
    return path_within(path, WORKSPACE_IN_BOX) ? path + strlen(WORKSPACE_IN_BOX) : NULL;
}

int workspace_check_length(const char *path)
{
    size_t len = 0;
    for (const char *at = path; *at; at++)
        if ((len = *at == '/' ? 0 : len + 1) > NAME_MAX || at - path >= PATH_MAX - 1)
            return fail_because(ENAMETOOLONG, "the name is too long");
    return 0;
}

char *workspace_path(const char *given)
{
    const char *inside = given[0] == '/' ? after_box_prefix(given) : given;
    if (!inside)
        return fail_null_because(
            EACCES, "it is outside the workspace; give a relative path, or one under " WORKSPACE_IN_BOX);
    if (workspace_check_length(inside) < 0)
        return NULL;
    scoped_str names = xstrdup(inside);
    long depth = 0;
    for (char *rest = names, *name; (name = strsep(&rest, "/"));) {
        depth += str_is(name, "..") ? -1 : *name && !str_is(name, ".");
        if (depth < 0)
            return fail_null_because(EACCES, "it leads out of the workspace");
    }
    return path_clean(inside);
}

char *workspace_locate(const char *project, const char *given)
{
    scoped_str name = name_unspell(given);
    return workspace_path((project ? path_below(name, project) : NULL) ?: name);
}

int workspace_lookup_failed(void)
{
    return errno == ELOOP
               ? fail_because(ELOOP, "the path holds a symlink, and none is followed; give the real path")
               : fail("%m");
}

int workspace_not_regular(const struct stat *info)
{
    return S_ISDIR(info->st_mode) ? fail_because(EISDIR, "it is a directory")
                                  : fail_because(EINVAL, "it is not a regular file");
}

int workspace_open_found(const struct workspace *workspace, const char *path, int found, struct stat *info)
{
    const struct guard *cover = workspace_cover(workspace, path, info);
    /* With O_NONBLOCK, a lease that the box holds is an error and no wait. */
    if (!cover)
        return own_fd_reopen(found, O_RDONLY | O_NONBLOCK);
    info->st_size = (off_t)cover->text.len;
    return memory_file(&cover->text);
}

int workspace_open_file(const struct workspace *workspace, const char *path, struct stat *info)
{
    scoped_fd found = open_resolved(workspace->root, path, O_PATH);
    if (found < 0 || fstat(found, info) < 0)
        return workspace_lookup_failed();
    if (!S_ISREG(info->st_mode))
        return workspace_not_regular(info);
    int fd = workspace_open_found(workspace, path, found, info);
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
