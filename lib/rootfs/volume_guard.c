/* A guarded file gets a cover mounted on it. Each directory and symlink on the way to it gets a pin: a mount
 * on a name keeps the box from renaming or replacing it, and so from moving the file to where no search
 * looks.
 *
 * Files cannot be renamed or linked from one mount to another. But a pin holds from any mount of the
 * namespace, so the pins are put on a second copy of the volume, which lies out of sight beneath the first.
 */
#include "rootfs/volume_guard.h"

#include <stdio.h>
#include <sys/statvfs.h>

#include "base/path.h"
#include "base/stir.h"
#include "base/strmap.h"
#include "rootfs/git_files.h"
#include "rootfs/mount.h"
#include "spec/wording.h"

static int texts_open(struct guard_site *site)
{
    if (site->texts >= 0)
        return 0;
    return mount_attach(site->texts = mount_new_tmpfs("755", 0), site->spare_dir, "");
}

static int cover_with_text(struct guard_site *site, int entry, const struct buf *text, mode_t mode)
{
    char name[16];
    snprintf(name, sizeof name, "%u", site->text_count++);
    if (texts_open(site) < 0 || create_file(site->texts, name, mode, text->data, text->len) < 0)
        return -1;
    return mount_bind(site->texts, name, entry, "", MOUNT_READ_ONLY);
}

/* A directory's owner can open it again, so one that is closed must be covered in place of what it holds. */
static int open_or_closed_dir(int mount, const char *path, bool *is_closed)
{
    struct stat info;
    scoped_str reached = xstrdup(path);
    scoped_fd entry = open_resolved(mount, path, O_PATH | O_NOFOLLOW);
    if (!(*is_closed = entry < 0 && errno == EACCES))
        return fd_take(&entry);
    for (char *slash; entry < 0 && errno == EACCES && (slash = strrchr(reached, '/'));) {
        *slash = '\0';
        entry = open_resolved(mount, reached, O_PATH);
    }
    bool is_own = fstat(entry < 0 ? mount : entry, &info) < 0 || info.st_uid == geteuid();
    errno = is_own ? EACCES : ENOENT;
    return is_own ? fd_take(&entry) : -1;
}

static bool is_mount_root(int entry)
{
    struct statx info;
    return statx(entry, "", AT_EMPTY_PATH, STATX_TYPE, &info) == 0 &&
           info.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

static bool is_read_only(int entry)
{
    struct statvfs filesystem;
    return fstatvfs(entry, &filesystem) == 0 && filesystem.f_flag & ST_RDONLY;
}

static int cover(struct guard_site *site, int mount, const struct guard *guard)
{
    struct stat info;
    bool is_closed;
    errno = EACCES;
    if (!*guard->path) /* the volume itself could not be searched */
        return -1;
    scoped_fd entry = open_or_closed_dir(mount, guard->path, &is_closed);
    if (entry < 0 || fstat(entry, &info) < 0)
        return is_missing(errno) ? 0 : -1;
    /* On a read-only mount, its mode cannot be changed. */
    bool stays_closed = guard->is.kind == GUARD_CLOSED && !(info.st_mode & S_IXUSR);
    if ((!guard_hides(guard) || stays_closed) && !is_closed)
        return is_read_only(entry) ? 0 : mount_bind(entry, "", entry, "", MOUNT_READ_ONLY);
    if (guard_has_stand_in(guard) && S_ISREG(info.st_mode))
        return cover_with_text(site, entry, &guard->text, info.st_mode & 0777);
    return mount_bind(S_ISDIR(info.st_mode) ? site->empty_dir : site->empty_file, "", entry, "",
                      MOUNT_READ_ONLY);
}

static int cover_all(struct guard_site *site, const struct volume *volume, int mount)
{
    each_item (guard, &volume->guards)
        if (guard->is.kind != GUARD_LINK && volume_keeps_guard(site->volumes, volume, guard) &&
            cover(site, mount, guard) < 0)
            return fail("protect %s/%s: %m", volume->target, guard->path);
    return 0;
}

/* Outer ones first. It also makes a missing directory of hooks, which the box could otherwise make and fill.
 */
static struct strv list_pins(struct guard_site *site, const struct volume *volume, int mount)
{
    struct strv pins = {0};
    scoped_strmap listed = {0};
    for (size_t i = 0; !volume->read_only && i < volume->guards.count; i++) {
        const struct guard *guard = &volume->guards.items[i];
        if (!volume_keeps_guard(site->volumes, volume, guard))
            continue;
        __attribute__((unused)) scoped_fd hooks =
            guard->is.kind == GUARD_HOOKS && !guard->is.mode ? make_dirs(mount, guard->path, 0755) : -1;
        scoped_str way = guard->is.kind == GUARD_LINK ? xstrdup(guard->path) : path_parent(guard->path);
        scoped_buf prefix = {0};
        while (path_next_prefix(way, &prefix) && !guards_find(&volume->guards, prefix.data))
            if (!strmap_put(&listed, prefix.data)->number++)
                strv_add(&pins, prefix.data);
    }
    return pins;
}

static int pin_all(const struct volume *volume, int mount, const struct strv *pins)
{
    for (size_t i = 0; i < pins->count; i++) {
        scoped_fd entry = open_resolved(mount, pins->items[i], O_PATH | O_NOFOLLOW);
        if (entry < 0 ? !is_missing(errno) && errno != EACCES
                      : !is_mount_root(entry) && mount_bind(entry, "", entry, "", MOUNT_PLAIN) < 0)
            return fail("hold %s/%s in place: %m", volume->target, pins->items[i]);
    }
    return 0;
}

int volume_attach_guarded(struct guard_site *site, const struct volume *volume, int tree, int point)
{
    struct stat info;
    if (mount_attach(tree, point, "") < 0)
        return fail("mount on %s: %m", volume->target);
    if (!volume->read_only && fstat(tree, &info) == 0 && (info.st_mode & S_ISGID))
        status_note("%s is a setgid directory, and copying that mode is refused; %s allows it",
                    volume->target, WORD(allow_setid));
    if (volume->is_draft)
        return 0;
    scoped_strv pins = list_pins(site, volume, tree);
    scoped_fd shown = pins.count ? mount_clone(tree, "", MOUNT_PLAIN) : -1;
    if (pin_all(volume, tree, &pins) < 0)
        return -1;
    if (pins.count && mount_attach(shown, tree, "") < 0)
        return fail("mount on %s: %m", volume->target);
    return cover_all(site, volume, pins.count ? shown : tree);
}

int volumes_warn_git(struct guard_site *site)
{
    for (const char *const *path = git_warning_files; *path; path++) {
        scoped_buf warning = git_warning(site->volumes, *path);
        scoped_buf whole = {0};
        scoped_fd file = warning.len ? open_regular_in_root(site->root, *path) : -1;
        if (file < 0)
            continue;
        if (read_all(file, &whole, SIZE_MAX) < 0)
            return fail("read %s: %m", *path);
        if (strstr(whole.data, warning.data))
            continue;
        buf_add(&whole, warning.data, warning.len);
        if (cover_with_text(site, file, &whole, 0444) < 0)
            return fail("mount %s: %m", *path);
    }
    return 0;
}

static int guard_again(struct guard_site *site, const struct volume *volume)
{
    scoped_fd mount = open_in_root(site->root, volume->target, O_PATH | O_DIRECTORY);
    if (mount < 0)
        return fail("open %s: %m", volume->target);
    /* The copy beneath is out of reach by now, so these pins are in sight, and take the covers along. */
    scoped_strv pins = list_pins(site, volume, mount);
    return cover_all(site, volume, mount) < 0 ? -1 : pin_all(volume, mount, &pins);
}

int volumes_guard_anew(const struct volumes *volumes)
{
    /* Every box has /proc/fs, and no program misses it for a moment. */
    struct guard_site site = {volumes, open("/", O_PATH | O_CLOEXEC),
                              .spare_dir = open("/proc/fs", O_PATH | O_CLOEXEC), -1};
    if (texts_open(&site) < 0 || (site.empty_dir = make_dirs(site.texts, "empty.d", 0555)) < 0 ||
        (site.empty_file = openat(site.texts, "empty", O_RDONLY | O_CREAT | O_CLOEXEC, 0444)) < 0)
        return fail("make the covers: %m");
    each_item (volume, volumes)
        if (!volume->is_draft && volume->guards.count && guard_again(&site, volume) < 0)
            return -1;
    if (volumes_warn_git(&site) < 0)
        return -1;
    return mount_detach(site.texts) < 0 ? fail("put away the covers: %m") : 0;
}

/* A directory that a box has mounted on or entered is no longer the one at its path once the host replaces
 * it. */
static uint64_t stir_if_inside(uint64_t state, int dir, const struct volume *volume, const char *path)
{
    const char *inside = path_below(path, volume->target);
    return inside && *inside ? stir_identity(state, dir, inside) : state;
}

/* Under Landlock a box is granted each entry of the directories above a hidden file, one by one. */
static uint64_t stir_ways(uint64_t state, int dir, const struct guards *guards)
{
    each_item (guard, guards) {
        if (!guard_hides(guard))
            continue;
        scoped_str way = path_parent(guard->path);
        state = stir_contents(state, dir, ".", 0);
        for (scoped_buf prefix = {0}; path_next_prefix(way, &prefix);)
            state = stir_contents(state, dir, prefix.data, 0);
    }
    return state;
}

uint64_t volume_guard_state(const struct volumes *volumes, const char *workdir, uint64_t state)
{
    for (size_t i = 0; i < volumes->count; i++) {
        const struct volume *volume = &volumes->items[i];
        scoped_fd dir = volume->source ? volume_open_path(volume, "", O_PATH) : -1;
        state = stir(state, dir < 0);
        if (dir < 0)
            continue;
        struct statx mount = {0};
        if (volume->is_draft) /* a keeper that replaces another has a mount of its own */
            statx(dir, "", AT_EMPTY_PATH, STATX_MNT_ID, &mount);
        state = guards_stir(stir(state, mount.stx_mnt_id), &volume->guards);
        state = volumes->are_unmounted ? stir_ways(state, dir, &volume->guards) : state;
        state = stir_if_inside(stir_identity(state, dir, ""), dir, volume, workdir);
        for (size_t other = 0; other < volumes->count; other++)
            state = stir_if_inside(state, dir, volume, volumes->items[other].target);
    }
    return state;
}
