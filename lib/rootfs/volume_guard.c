#include "rootfs/volume_guard.h"

#include <limits.h>
#include <linux/openat2.h>

#include "base/fd.h"
#include "base/path.h"
#include "rootfs/mount.h"
#include "rootfs/stir.h"
#include "spec/refuse.h"
#include "spec/wording.h"

#define CREDENTIALS_NOTE "appears empty, as it may hold credentials; mount a cleaned copy over it"
#define SESSIONS_NOTE "appears empty, as it holds the private workspaces of sandboxes"
#define GIT_NOTE "is read-only, as a hook there would run on the host; name it as a volume to write to it"

enum {
    SYMLINKS_MAX = 40
};

static const char *const *const hidden[] = {credential_names, engine_socket_names};

struct guard {
    int mount, empty_dir, empty_file;
    const struct volume *volume;
    const struct volumes *all;
};

static bool mounted_by_caller(const struct guard *guard, const char *path)
{
    for (size_t i = 0; i < guard->all->count; i++)
        if (str_is(guard->all->items[i].target, path))
            return true;
    return false;
}

/* A mount on a name keeps the box from renaming or replacing it. */
static int pin(int entry, const struct statx *info)
{
    return info->stx_attributes & STATX_ATTR_MOUNT_ROOT ? 0 : mount_bind(entry, "", entry, "", MOUNT_PLAIN);
}

static int examine(int entry, struct statx *info)
{
    return statx(entry, "", AT_EMPTY_PATH, STATX_TYPE | STATX_UID, info);
}

/* Opens what `name` leads to, and pins each directory and symlink on the way. Otherwise one box could move
 * the file to where the next does not look. Fails with EXDEV if it leads out of the volume. */
static int open_pinned(const struct guard *guard, const char *name)
{
    scoped_str reached = xstrdup("");
    scoped_str pending = xstrdup(name);
    int links = 0;
    for (char *rest = pending, *step; (step = strsep(&rest, "/"));) {
        struct statx info;
        char target[PATH_MAX];
        scoped_str path = xasprintf("%s%s%s", reached, *reached ? "/" : "", *step ? step : ".");
        scoped_fd entry = open_resolved(guard->mount, path, O_PATH | O_NOFOLLOW);
        if (entry < 0 && errno == EACCES) {
            /* A directory's owner can open it again, so it must be covered in the file's place. */
            entry = *reached ? open_resolved(guard->mount, reached, O_PATH) : dup(guard->mount);
            bool own = entry >= 0 && examine(entry, &info) == 0 && info.stx_uid == geteuid();
            errno = own ? EACCES : ENOENT;
            return own && *reached ? fd_take(&entry) : -1;
        }
        if (entry < 0 || examine(entry, &info) < 0)
            return -1;
        if (!rest && !S_ISLNK(info.stx_mode))
            return fd_take(&entry);
        if (pin(entry, &info) < 0)
            return -1;
        if (!S_ISLNK(info.stx_mode)) {
            free(reached);
            reached = path_clean(path);
            continue;
        }
        ssize_t len = readlinkat(entry, "", target, sizeof target);
        if (len <= 0 || target[0] == '/' || ++links > SYMLINKS_MAX) {
            errno = len <= 0 ? errno : EXDEV;
            return -1;
        }
        rest = xasprintf("%.*s%s%s", (int)len, target, rest ? "/" : "", rest ? rest : "");
        free(pending);
        pending = rest;
    }
    return -1;
}

static bool is_absent(void)
{
    return errno == ENOENT || errno == ENOTDIR || errno == EXDEV || errno == ELOOP;
}

/* `note` follows the path in the verdict's notes. */
static int protect(const struct guard *guard, const char *name, bool hide, const char *note)
{
    /* Most names are not there, and cost this one call. */
    scoped_fd named = open_restricted(guard->mount, name, O_PATH | O_NOFOLLOW, RESOLVE_BENEATH);
    if (named < 0 && errno != EACCES)
        return is_absent() ? 0 : -1;
    struct statx info;
    scoped_fd entry = open_pinned(guard, name);
    if (entry < 0 || examine(entry, &info) < 0)
        return is_absent() ? 0 : -1;
    scoped_str path = xasprintf("%s/%s", guard->volume->target, name);
    if (mounted_by_caller(guard, path))
        return 0;
    int shown = !hide ? entry : S_ISDIR(info.stx_mode) ? guard->empty_dir : guard->empty_file;
    if (mount_bind(shown, "", entry, "", MOUNT_READ_ONLY) < 0)
        return -1;
    status_note("%s %s", path, note);
    return 0;
}

int volume_guard(int mount, const struct volume *volume, const struct volumes *all, int empty_dir,
                 int empty_file)
{
    const struct guard guard = {mount, empty_dir, empty_file, volume, all};
    for (size_t list = 0; list < COUNT(hidden); list++)
        for (const char *const *name = hidden[list]; *name; name++)
            if (protect(&guard, *name, true, CREDENTIALS_NOTE) < 0)
                return fail("hide %s/%s: %m", volume->target, *name);
    if (volume->sessions && protect(&guard, volume->sessions, true, SESSIONS_NOTE) < 0)
        return fail("hide %s/%s: %m", volume->target, volume->sessions);
    struct stat info;
    if (!volume->read_only && fstat(mount, &info) == 0 && (info.st_mode & S_ISGID))
        status_note("%s is a setgid directory, and copying that mode is refused; %s allows it",
                    volume->target, WORD(allow_setid));
    if (!volume->read_only && !volume->writable_git && protect(&guard, ".git", false, GIT_NOTE) < 0)
        return fail("make %s/.git read-only: %m", volume->target);
    return 0;
}

/* A directory that a box has mounted on or entered is no longer the one at its path once the host replaces
 * it. */
static uint64_t stir_if_inside(uint64_t state, int dir, const struct volume *volume, const char *path)
{
    bool inside = path && path_within(path, volume->target) && !str_is(path, volume->target);
    return inside ? stir_identity(state, dir, path + strlen(volume->target) + 1) : state;
}

/* A cover is gone if the host has unlinked the name, even if the same file is back there. A pin is gone with
 * the directory on the way. */
static uint64_t stir_hidden(uint64_t state, int dir, const char *name)
{
    if (faccessat(dir, name, F_OK, 0) < 0 && errno == ENOENT)
        return state;
    scoped_str first = xstrndup(name, strcspn(name, "/"));
    state = stir_contents(stir_contents(state, dir, name, 0), dir, name, AT_SYMLINK_NOFOLLOW);
    return stir_identity(state, dir, first);
}

uint64_t volume_guard_state(const struct volumes *volumes, const char *workdir, uint64_t state)
{
    for (size_t i = 0; i < volumes->count; i++) {
        const struct volume *volume = &volumes->items[i];
        scoped_fd dir =
            volume->source ? open_restricted(AT_FDCWD, volume->source, O_PATH, RESOLVE_NO_SYMLINKS) : -1;
        state = stir(state, dir < 0);
        if (dir < 0)
            continue;
        state = stir_identity(stir_identity(state, dir, ""), dir, volume->writable_git ? "" : ".git");
        for (size_t list = 0; list < COUNT(hidden); list++)
            for (const char *const *name = hidden[list]; *name; name++)
                state = stir_hidden(state, dir, *name);
        if (volume->sessions)
            state = stir_identity(state, dir, volume->sessions);
        state = stir_if_inside(state, dir, volume, workdir);
        for (size_t other = 0; other < volumes->count; other++)
            state = stir_if_inside(state, dir, volume, volumes->items[other].target);
    }
    return state;
}
