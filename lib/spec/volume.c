#include "spec/volume.h"

#include <linux/openat2.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "spec/refuse.h"
#include "spec/wording.h"

int volumes_add(struct volumes *volumes, struct volume wanted)
{
    const char *source = wanted.source, *target = wanted.target;
    if (source && !*source)
        return fail("the source is empty");
    if (wanted.is_draft && wanted.read_only)
        return fail("a draft is there to be written, so it cannot be read-only; give one of the two");
    if (refuse_target(target) < 0)
        return -1;
    scoped_str relative = path_clean(target);
    scoped_str clean = xasprintf("/%s", relative);
    for (size_t i = 0; i < volumes->count; i++)
        if (str_is(volumes->items[i].target, clean))
            return fail("%s is the target of two mounts", clean);
    struct volume *volume = array_push(volumes->items, volumes->count);
    *volume = wanted;
    volume->source = source ? xstrdup(source) : NULL;
    volume->target = str_take(&clean);
    return 0;
}

int opt_volume(const char *text, void *dest)
{
    /* SELinux labels and the sharing hints of Docker Desktop have no bearing here. */
    static const char *const harmless[] = {
        "rw", "z", "Z", "cached", "delegated", "consistent", "nosuid", "nodev", "private", "rprivate", NULL};
    scoped_str copy = xstrdup(text);
    char *rest = copy;
    char *source = strsep(&rest, ":"), *target = strsep(&rest, ":");
    if (!target || (rest && strchr(rest, '/')))
        return fail(
            "expected SRC:DST or SRC:DST:ro; for a path with a colon, use --mount source=SRC,target=DST");
    bool read_only = false, is_draft = false;
    for (const char *mode; (mode = strsep(&rest, ","));) {
        read_only |= str_is(mode, "ro");
        is_draft |= str_is(mode, "draft");
        if (!str_in(mode, LIST("ro", "draft")) && !str_in(mode, harmless))
            return fail("unknown mode '%s'; expected ro, rw or draft", mode);
    }
    return volumes_add(
        dest,
        (struct volume){.source = source, .target = target, .read_only = read_only, .is_draft = is_draft});
}

/* Cuts off one comma-separated field. As in Docker, one in double quotes may hold commas, and "" for a quote.
 */
static char *next_field(char **rest)
{
    char *field = *rest, *out = field;
    if (!field || *field != '"')
        return strsep(rest, ",");
    char *in = field + 1;
    for (; *in && (*in != '"' || *++in == '"'); in++)
        *out++ = *in;
    *rest = *in ? in + 1 : NULL;
    *out = '\0';
    return field;
}

static int parse_tmpfs_size(const char *text, int64_t *size)
{
    return parse_size(text, size) < 0 ? -1 : *size ? 0 : fail("a tmpfs needs a size above 0");
}

int opt_mount(const char *text, void *dest)
{
    scoped_str copy = xstrdup(text);
    const char *type = "bind";
    char *source = NULL, *target = NULL;
    bool read_only = false, no_symlinks = false, writable_git = false, is_draft = false;
    int64_t size = 0;
    for (char *rest = copy, *value; (value = next_field(&rest));) {
        const char *key = strsep(&value, "=");
        if (str_is(key, "readonly") || str_is(key, "ro"))
            read_only = !str_is(value, "false") && !str_is(value, "0");
        else if (!value && str_is(key, "no-symlinks"))
            no_symlinks = true;
        else if (!value && str_is(key, "writable-git"))
            writable_git = true;
        else if (!value && str_is(key, "draft"))
            is_draft = true;
        else if (value && str_is(key, "type"))
            type = value;
        else if (value && (str_is(key, "source") || str_is(key, "src")))
            source = value;
        else if (value && (str_is(key, "target") || str_is(key, "dst") || str_is(key, "destination")))
            target = value;
        else if (!value || !str_is(key, "tmpfs-size"))
            return fail("unknown field '%s'; expected type, source, target, readonly, draft, no-symlinks, "
                        "writable-git or tmpfs-size",
                        key);
        else if (parse_tmpfs_size(value, &size) < 0)
            return -1;
    }
    if (!str_is(type, source ? "bind" : "tmpfs") || !target || (source ? size != 0 : read_only || is_draft))
        return fail(
            "expected type=bind,source=SRC,target=DST[,readonly] or type=tmpfs,target=DST[,tmpfs-size=SIZE]");
    return volumes_add(dest, (struct volume){source, target, read_only, size, no_symlinks, writable_git,
                                             is_draft, .draft = NULL});
}

int opt_tmpfs(const char *text, void *dest)
{
    static const char *const always_so[] = {"rw", "exec", "nosuid", "nodev", "mode=1777", NULL};
    scoped_str copy = xstrdup(text);
    char *rest = copy;
    char *target = strsep(&rest, ":");
    int64_t size = 0;
    for (const char *setting; (setting = strsep(&rest, ","));) {
        const char *value = str_after(setting, "size=");
        if (!value && !str_in(setting, always_so))
            return fail("unknown setting '%s'; expected DST or DST:size=SIZE", setting);
        if (value && parse_tmpfs_size(value, &size) < 0)
            return -1;
    }
    return volumes_add(dest, (struct volume){.target = target, .size = size});
}

int volume_open(const struct volume *volume)
{
    scoped_fd fd = volume->no_symlinks
                       ? open_restricted(AT_FDCWD, volume->source, O_PATH, RESOLVE_NO_SYMLINKS)
                       : open(volume->source, O_PATH | O_CLOEXEC);
    if (fd < 0 && errno == ELOOP && volume->no_symlinks)
        return fail("volume %s: there is a symlink in its path, which code may have put there; remove it",
                    volume->source);
    if (fd < 0)
        return fail_as(ERROR_MOUNT_REFUSED, "volume %s: %m%s", volume->source,
                       errno == ENOENT ? "; kern does not create it, so check the path" : "");
    struct stat info;
    bool has_passed = fstat(fd, &info) == 0 && volume->judged.st_ino && same_file(&info, &volume->judged);
    if (has_passed && volume->is_private)
        return fd_take(&fd);
    return (has_passed ? refuse_source_again : refuse_source)(fd, volume->source) < 0 ? -1 : fd_take(&fd);
}

int volume_judge(struct volume *volume)
{
    if (!volume->source)
        return 0;
    scoped_fd source = volume_open(volume);
    if (source < 0)
        return -1;
    fstat(source, &volume->judged);
    return 0;
}

int volumes_judge(struct volumes *volumes)
{
    for (size_t i = 0; i < volumes->count; i++)
        if (volume_judge(&volumes->items[i]) < 0)
            return error_concerns(KEY(volumes)), -1;
    return 0;
}

int volume_open_path(const struct volume *volume, const char *path, int flags)
{
    if (volume->view)
        return open_resolved(volume->view, path, flags);
    scoped_str whole = *path ? path_join(volume->source, path) : xstrdup(volume->source);
    return open_restricted(AT_FDCWD, whole, flags, RESOLVE_NO_SYMLINKS);
}

const struct volume *volumes_holder(const struct volumes *volumes, const char *path)
{
    const struct volume *inner = NULL;
    each_item (volume, volumes)
        if (path_within(path, volume->target) && (!inner || strlen(volume->target) > strlen(inner->target)))
            inner = volume;
    return inner;
}

bool volume_keeps_guard(const struct volumes *volumes, const struct volume *volume, const struct guard *guard)
{
    scoped_str path = path_join(volume->target, guard->path);
    if (!guard_hides(guard) && (volume->read_only || (volume->writable_git && str_is(guard->path, ".git"))))
        return false;
    if (volumes->allow_git_writes && (guard->is.kind == GUARD_REPOSITORY || guard->is.kind == GUARD_HOOKS))
        return false;
    return volumes_holder(volumes, path) == volume;
}
