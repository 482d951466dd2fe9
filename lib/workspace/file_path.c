#include "workspace/file_path.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/spelling.h"

#define WAY_OUT "; kern-files --allow-protected allows it"

static int refuse_read_only(const char *path)
{
    return fail_because(EACCES, "%.300s is read-only, as a hook there would run on the host" WAY_OUT, path);
}

int file_path_refuse(const struct guard *guard)
{
    if (guard->is.kind == GUARD_LINK)
        return fail_because(EACCES, "%.300s leads to a protected file, and must stay" WAY_OUT, guard->path);
    return guard_hides(guard)
               ? fail_because(EACCES, "%.300s may hold credentials, and is hidden from boxes" WAY_OUT,
                              guard->path)
               : refuse_read_only(guard->path);
}

static int check_guards(const struct workspace *workspace, const char *path, enum path_use use)
{
    const struct guard *guard = workspace_guard(workspace, path);
    bool changes = use == TO_WRITE || use == TO_REMOVE;
    /* No symlink is followed, and file_remove sees to one that must stay. */
    if (guard && guard->is.kind != GUARD_LINK &&
        (changes || (guard_hides(guard) && !guard_has_stand_in(guard))))
        return file_path_refuse(guard);
    return use == TO_WRITE && workspace_would_gain_git(workspace, path) ? refuse_read_only(".git") : 0;
}

static char *on_host(const struct workspace *workspace, const char *name, enum path_use use)
{
    scoped_str path =
        workspace_path((workspace->is_project ? path_below(name, workspace->path) : NULL) ?: name);
    return path && check_guards(workspace, path, use) == 0 ? str_take(&path) : NULL;
}

/* The kernel looks first, as it knows a magic link from a symlink, and what the box may search. */
static char *resolve_in_box(int root, const char *path)
{
    scoped_fd found = open_in_root(root, path, O_PATH);
    char *resolved = found >= 0 || errno == ENOENT ? path_resolve(root, path) : NULL;
    if (!resolved && errno == ELOOP)
        return fail_null_because(
            ELOOP, "its symlinks form a loop, or one is a process's link in /proc; give the real path");
    return resolved ?: fail_null("%m");
}

static char *in_box(const struct workspace *workspace, const char *name, enum path_use use)
{
    scoped_str whole = name[0] == '/' ? xstrdup(name) : path_join(workspace->in_box, name);
    if (workspace_check_length(whole) < 0)
        return NULL;
    bool keeps_last = use == TO_EXAMINE || use == TO_REMOVE;
    for (size_t len = strlen(whole); keeps_last && len > 1 && whole[len - 1] == '/';)
        whole[--len] = '\0';
    keeps_last &= !str_in(path_base(whole), LIST("", ".", ".."));
    scoped_str way = keeps_last ? path_parent(whole) : xstrdup(whole);
    scoped_str resolved = resolve_in_box(workspace->root, way);
    if (!resolved)
        return NULL;
    if (path_within(resolved, "proc/self") || path_within(resolved, "proc/thread-self"))
        return fail_null_because(ENOENT,
                                 "a file call is no process of the box, and has no /proc/self; give a pid");
    if (file_path_is_the_readers(workspace, resolved))
        return fail_null_because(
            EACCES, "only a process of the box finds the box's values there; run a command that reads it");
    return keeps_last ? path_join(resolved, path_base(whole)) : str_take(&resolved);
}

char *file_path(const struct workspace *workspace, const char *given, enum path_use use)
{
    scoped_str name = name_unspell(given);
    return (workspace->in_box ? in_box : on_host)(workspace, name, use);
}

char *file_path_behind(const struct workspace *workspace, const char *path, const char *target)
{
    if (workspace->in_box) {
        scoped_str link = path_join("/", path);
        return in_box(workspace, link, TO_READ);
    }
    scoped_str parent = path_parent(path);
    scoped_str name = path_join(target[0] == '/' ? "" : parent, target);
    return on_host(workspace, name, TO_EXAMINE);
}

bool file_path_is_the_readers(const struct workspace *workspace, const char *path)
{
    return workspace->in_box && (path_within(path, "proc/sys") || path_within(path, "proc/sysvipc"));
}

char *file_path_shown(const struct workspace *workspace, const char *asked, const char *path)
{
    const char *top = workspace->in_box ?: "";
    if (!path_within(asked, top))
        return path_join("/", path);
    const char *below = path_below(path, top);
    return xstrdup(*below ? below : ".");
}

bool is_mount_point(int dir, const char *name)
{
    struct statx info;
    return statx(dir, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_TYPE, &info) == 0 &&
           info.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}
