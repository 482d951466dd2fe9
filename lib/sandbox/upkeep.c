#include "sandbox/upkeep.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/stir.h"
#include "rootfs/mount.h"
#include "rootfs/volume_guard.h"

/* A draft's mount follows the host by itself. */
static uint64_t source_of(const struct volume *volume)
{
    return volume->source && !volume->is_draft ? stir_identity(0, AT_FDCWD, volume->source) : 0;
}

void upkeep_begin(struct upkeep *upkeep, const struct oversight *oversight)
{
    const struct volumes *volumes = oversight->mounts;
    upkeep->guards_version = oversight->version;
    upkeep->sources = xrealloc(upkeep->sources, volumes->count * sizeof *upkeep->sources);
    for (size_t i = 0; i < volumes->count; i++)
        upkeep->sources[i] = volumes->items[i].is_private ? 0 : source_of(&volumes->items[i]);
}

bool upkeep_is_needed(const struct upkeep *upkeep, const struct oversight *oversight)
{
    bool is_needed = upkeep->guards_version != oversight->version;
    each_item (volume, oversight->mounts)
        is_needed |= !volume->is_private;
    return is_needed;
}

static bool is_mounted(const struct volume *volume, int root)
{
    struct statx info;
    scoped_fd target = open_in_root(root, volume->target, O_PATH);
    return target >= 0 && statx(target, "", AT_EMPTY_PATH, 0, &info) == 0 &&
           info.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

/* Processes may be at work in a writable one, and a new mount would cover those that lie in the old. */
static bool can_be_mounted_anew(const struct volumes *volumes, const struct volume *volume)
{
    each_item (other, volumes)
        if (other != volume && path_within(other->target, volume->target))
            return false;
    return volume->source && volume->read_only;
}

/* Only the owner of a namespace can mount in it, and only a mount of its own namespace can be copied. */
static int mend(const struct volumes *volumes, const bool *is_stale, int mounts)
{
    int trees[volumes->count];
    scoped_fd owner = ioctl(mounts, NS_GET_USERNS);
    if (owner < 0 || setns(owner, CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNS) < 0 || mounts_make_private() < 0)
        return -1;
    for (size_t i = 0; i < volumes->count; i++) {
        scoped_fd source = is_stale[i] ? volume_open(&volumes->items[i]) : -1;
        if (is_stale[i] && (source < 0 || (trees[i] = mount_clone(source, "", MOUNT_READ_ONLY)) < 0))
            return -1;
    }
    scoped_fd root = setns(mounts, CLONE_NEWNS) < 0 ? -1 : open("/", O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < volumes->count; i++) {
        /* Nothing can be mounted on a file that has lost its name. */
        if (is_stale[i] && root >= 0)
            umount2(volumes->items[i].target, MNT_DETACH | UMOUNT_NOFOLLOW);
        scoped_fd point = is_stale[i] ? open_resolved(root, volumes->items[i].target + 1, O_PATH) : -1;
        if (is_stale[i] && (point < 0 || mount_attach(trees[i], point, "") < 0))
            return -1;
    }
    return root < 0 ? -1 : volumes_guard_anew(volumes);
}

static bool mend_apart(const struct volumes *volumes, const bool *is_stale, int mounts)
{
    int status = -1;
    pid_t helper = spawn(&(struct spawn){NO_STDIO, {mounts}, .title = "kern-guard"});
    if (helper == 0)
        _exit(mend(volumes, is_stale, mounts) < 0);
    if (helper > 0)
        waitpid(helper, &status, 0);
    return !status;
}

int upkeep_renew(struct upkeep *upkeep, const struct oversight *oversight, int root, int mounts)
{
    const struct volumes *volumes = oversight->mounts;
    const struct volume *stale = NULL;
    bool is_stale[volumes->count], can_be_mended = !volumes->are_unmounted;
    for (size_t i = 0; i < volumes->count; i++) {
        const struct volume *volume = &volumes->items[i];
        is_stale[i] = !volume->is_private && (upkeep->sources[i] != source_of(volume) ||
                                              (!volumes->are_unmounted && !is_mounted(volume, root)));
        if (is_stale[i] && (can_be_mended || !stale)) {
            stale = volume;
            can_be_mended &= can_be_mounted_anew(volumes, volume);
        }
    }
    if (!stale && upkeep->guards_version == oversight->version)
        return 0;
    upkeep_begin(upkeep, oversight);
    if (can_be_mended && mend_apart(volumes, is_stale, mounts))
        return 0;
    return stale ? fail("what was mounted on %s has been replaced or removed", stale->target)
                 : fail("new credentials or repositories in a volume could not be protected from it");
}
