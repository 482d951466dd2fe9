/* Everything is put together on a staging tmpfs:
 *
 *   layer/   the box's own layer (layer.h)
 *   work/    overlayfs's, for --writable
 *   root/    where the merged root is mounted, and everything else on that
 *   empty, empty.d/   to cover things with
 *
 * It is attached over the host's /dev, which always exists, so all that may lie below is opened first. */
#include "rootfs/rootfs.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "rootfs/etc_files.h"
#include "rootfs/host_root.h"
#include "rootfs/kernel_fs.h"
#include "rootfs/mount.h"
#include "rootfs/volume_guard.h"
#include "spec/refuse.h"
#include "supervisor/diskwatch.h"

struct planned_mount {
    const struct volume *volume;
    int tree;
    bool is_dir;
    char *point; /* resolved in the image */
};

/* Its fds are left open: PID 1 closes them all at once, and the program never inherits them. */
struct build {
    const struct box_spec *spec;
    struct planned_mount *plan;
    size_t count;
    int devices[DEVICE_COUNT];
    int stage, empty_dir, empty_file, root;
    int bytecode, prefix; /* of the image; each may be -1 */
    struct layer layer;
    struct strv borrowed;
    char *workdir;
};

int rootfs_open_image(const struct box_spec *spec, int *image)
{
    const char *path = spec->image.rootfs;
    *image = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (path && *image < 0)
        return fail("open the root %s: %m", path);
    return path && !spec->image.stored ? refuse_source(*image, path) : 0;
}

/* Memory in a tmpfs belongs to no process, so a watchdog needs to be shown it. */
static int new_tmpfs(const struct build *build, const char *mode, int64_t size, bool box_writes)
{
    const struct caps *caps = &build->spec->caps;
    scoped_fd tmpfs = mount_new_tmpfs(mode, size ? size : caps->limit[CAP_MEMORY]);
    if (tmpfs < 0)
        return fail("make a tmpfs: %m");
    if (box_writes && caps_watched(caps, CAP_MEMORY) &&
        status_send((struct report){.kind = REPORT_TMPFS, .fds = {tmpfs}, .fd_count = 1}) < 0)
        return -1;
    return fd_take(&tmpfs);
}

static int clone_volume(const struct build *build, struct planned_mount *planned)
{
    const struct volume *volume = planned->volume;
    struct stat info;
    scoped_fd source = volume_open(volume);
    if (source < 0)
        return -1;
    if (fstat(source, &info) < 0 ||
        (planned->tree = mount_clone(source, "", volume->read_only ? MOUNT_READ_ONLY : MOUNT_PLAIN)) < 0)
        return fail("mount %s: %m", volume->source);
    planned->is_dir = S_ISDIR(info.st_mode);
    if (volume->read_only || !caps_watched(&build->spec->caps, CAP_DISK))
        return 0;
    return status_send((struct report){.kind = REPORT_VOLUME,
                                       .a = disk_free(source),
                                       .b = clock_read(CLOCK_REALTIME_COARSE),
                                       .fds = {source},
                                       .fd_count = 1});
}

static int plan_mount(struct build *build, const struct volume *volume)
{
    for (size_t i = 0; i < build->count; i++)
        if (str_is(build->plan[i].volume->target, volume->target))
            return 0; /* the caller's takes the place of a default */
    struct planned_mount *planned = array_push(build->plan, build->count);
    *planned = (struct planned_mount){.volume = volume, .is_dir = true};
    if (volume->source)
        return clone_volume(build, planned);
    return (planned->tree = new_tmpfs(build, "1777", volume->size, true)) < 0 ? -1 : 0;
}

static int open_sources(struct build *build)
{
    static const struct volume defaults[] = {{.target = "/tmp"}, {.target = "/dev/shm"}};
    for (size_t i = 0; i < build->spec->volumes.count; i++)
        if (plan_mount(build, &build->spec->volumes.items[i]) < 0)
            return -1;
    for (size_t i = 0; i < COUNT(defaults); i++)
        if (plan_mount(build, &defaults[i]) < 0)
            return -1;
    const struct image_dir *image = &build->spec->image;
    build->bytecode = image->bytecode ? open(image->bytecode, O_PATH | O_CLOEXEC) : -1;
    build->prefix = image->prefix ? mount_clone(AT_FDCWD, image->prefix,
                                                build->spec->write_through ? MOUNT_PLAIN : MOUNT_READ_ONLY)
                                  : -1;
    if (image->prefix && build->prefix < 0)
        return fail("mount %s: %m", image->prefix);
    return devices_borrow(build->devices);
}

static int make_stage_dir(const struct build *build, const char *name, mode_t mode)
{
    return mkdirat(build->stage, name, mode) < 0 ? -1 : openat(build->stage, name, O_PATH | O_CLOEXEC);
}

static int make_stage(struct build *build, int image)
{
    if ((build->stage = new_tmpfs(build, "755", 0, build->spec->writable)) < 0)
        return -1;
    if (mount_attach(build->stage, AT_FDCWD, "/dev") < 0 || mkdirat(build->stage, "root", 0755) < 0 ||
        (build->layer.dir = make_stage_dir(build, "layer", 0755)) < 0 ||
        (build->empty_dir = make_stage_dir(build, "empty.d", 0555)) < 0 ||
        (build->empty_file = openat(build->stage, "empty", O_RDONLY | O_CREAT | O_CLOEXEC, 0444)) < 0)
        return fail("prepare the staging tmpfs: %m");
    build->layer.image = image < 0 ? build->layer.dir : image;
    return image < 0 ? host_root_lay_out(&build->layer, &build->borrowed) : 0;
}

static int outer_first(const void *a, const void *b)
{
    return strcmp(((const struct planned_mount *)a)->point, ((const struct planned_mount *)b)->point);
}

static int provide_mount_point(struct build *build, struct planned_mount *planned)
{
    const char *target = planned->volume->target;
    /* Below another mount, the image has no say. */
    bool nested = path_within(target, "/dev");
    for (size_t i = 0; i < build->count; i++)
        nested |= &build->plan[i] != planned && path_within(target, build->plan[i].volume->target);
    planned->point = nested ? path_resolve(build->layer.dir, target)
                            : layer_provide(&build->layer, target, planned->is_dir);
    if (!planned->point)
        return nested ? fail("resolve %s: %m", target) : -1;
    scoped_str landing = xasprintf("/%s", planned->point);
    return refuse_target(landing) < 0 ? fail("%s leads to %s in the image: %s", target, landing, last_error())
                                      : 0;
}

static int fill_layer(struct build *build, const struct identity *identity)
{
    if (layer_claim(&build->layer, "proc") < 0 || layer_claim(&build->layer, "dev") < 0 ||
        etc_files_write(&build->layer, build->spec, identity) < 0)
        return -1;
    for (size_t i = 0; i < build->count; i++)
        if (provide_mount_point(build, &build->plan[i]) < 0)
            return -1;
    qsort(build->plan, build->count, sizeof *build->plan, outer_first);
    const char *workdir = build->spec->workdir ? build->spec->workdir : build->spec->image.config.workdir;
    return (build->workdir = layer_provide(&build->layer, workdir ? workdir : "/", true)) ? 0 : -1;
}

/* Paths go by fd, so a comma or colon in them cannot add an option or a layer. */
static int new_overlay(const struct build *build)
{
    struct fd_link layer = fd_link(build->layer.dir), image = fd_link(build->layer.image);
    scoped_str beneath = build->bytecode < 0 ? xstrdup(image.path)
                                             : xasprintf("%s:%s", fd_link(build->bytecode).path, image.path);
    if (!build->spec->writable) {
        scoped_str lower = xasprintf("lowerdir=%s:%s", layer.path, beneath);
        return mount_new("overlay", MOUNT_READ_ONLY, (const char *[]){lower, "userxattr", NULL});
    }
    scoped_fd work = make_stage_dir(build, "work", 0700);
    scoped_str lower = xasprintf("lowerdir=%s", beneath);
    scoped_str upper = xasprintf("upperdir=%s", layer.path);
    scoped_str scratch = xasprintf("workdir=%s", fd_link(work).path);
    return work < 0 ? -1
                    : mount_new("overlay", MOUNT_PLAIN,
                                (const char *[]){lower, upper, scratch, "userxattr", NULL});
}

/* The layer has every mount point but those inside other mounts. */
static int open_mount_point(const struct build *build, const char *point, bool is_dir)
{
    if (is_dir)
        return make_dirs(build->root, point, 0755);
    scoped_str parent = path_parent(point);
    scoped_fd dir = make_dirs(build->root, parent, 0755);
    if (dir < 0 || (mknodat(dir, path_base(point), S_IFREG | 0644, 0) < 0 && errno != EEXIST))
        return -1;
    return open_resolved(dir, path_base(point), O_PATH);
}

/* With no overlay, a generated file can only be mounted over one that the image has. */
static int mount_bare_image(struct build *build, unsigned flags)
{
    if (mount_attach(build->root = mount_clone(build->layer.image, "", flags), build->stage, "root") < 0)
        return fail("mount the image: %m");
    /* These can succeed only under --write-through. If they were needed, the mounts on them say so. */
    mkdirat(build->root, "proc", 0755);
    mkdirat(build->root, "dev", 0755);
    for (size_t i = 0; i < build->layer.files.count; i++) {
        const char *path = build->layer.files.items[i];
        scoped_fd over = open_resolved(build->root, path, O_PATH | O_NOFOLLOW);
        if (over < 0)
            over = open_mount_point(build, path, false);
        if (over >= 0 && mount_bind(build->layer.dir, path, over, "", MOUNT_READ_ONLY) < 0)
            return fail("mount /%s: %m", path);
    }
    return 0;
}

static int mount_root(struct build *build)
{
    const struct box_spec *spec = build->spec;
    if (!spec->image.rootfs) {
        build->root = mount_clone(build->layer.dir, "", spec->writable ? MOUNT_PLAIN : MOUNT_READ_ONLY);
        scoped_str prefix = build->prefix < 0 ? NULL : layer_provide(&build->layer, HOST_PREFIX, true);
        if (mount_attach(build->root, build->stage, "root") < 0 ||
            (build->prefix >= 0 && (!prefix || mount_attach(build->prefix, build->root, prefix) < 0)))
            return fail("mount the root: %m");
        return host_root_mount(build->root, build->layer.dir, build->empty_file, &build->borrowed);
    }
    if (spec->write_through)
        return mount_bare_image(build, MOUNT_PLAIN);
    if ((build->root = new_overlay(build)) >= 0)
        return mount_attach(build->root, build->stage, "root") < 0 ? fail("mount the root: %m") : 0;
    /* The kernel has no overlayfs, or the root has mounts below it. */
    if (spec->writable)
        return fail("--writable needs overlayfs, which cannot be mounted on this root: %m");
    status_note("overlayfs cannot be mounted on this root (%m), so the box has only the mount points and "
                "files of /etc that the image has");
    return mount_bare_image(build, MOUNT_READ_ONLY);
}

static const char *point_hint(void)
{
    return errno == EROFS   ? "; it does not exist, and lies in a read-only mount"
           : errno == ELOOP ? "; a symlink is in the way"
                            : "";
}

static int attach_planned(const struct build *build)
{
    for (size_t i = 0; i < build->count; i++) {
        const struct planned_mount *planned = &build->plan[i];
        scoped_fd point = open_mount_point(build, planned->point, planned->is_dir);
        if (point < 0 || mount_attach(planned->tree, point, "") < 0)
            return fail("mount on %s: %m%s", planned->volume->target, point_hint());
        if (planned->volume->source && planned->is_dir &&
            volume_guard(planned->tree, planned->volume, &build->spec->volumes, build->empty_dir,
                         build->empty_file) < 0)
            return -1;
    }
    return 0;
}

int rootfs_enter(const struct box_spec *spec, int image, const struct identity *identity, bool caller_is_root)
{
    struct build build = {.spec = spec};
    if (mounts_make_private() < 0)
        return fail("make the mounts private: %m");
    if (open_sources(&build) < 0 || make_stage(&build, image) < 0 || fill_layer(&build, identity) < 0 ||
        mount_root(&build) < 0 ||
        proc_mount(build.root, build.empty_dir, build.empty_file, caller_is_root) < 0)
        return -1;
    scoped_fd dev = dev_mount(build.root, build.devices);
    if (dev < 0 || attach_planned(&build) < 0)
        return -1;
    scoped_fd workdir = open_in_root(build.root, build.workdir, O_PATH | O_DIRECTORY);
    if (workdir < 0 && (workdir = make_dirs(build.root, build.workdir, 0755)) < 0)
        return fail("make the working directory /%s: %m%s", build.workdir, point_hint());
    if (mount_freeze(dev) < 0)
        return fail("make /dev read-only: %m");
    if (mounts_pivot(build.root) < 0)
        return fail("change to the new root: %m");
    return fchdir(workdir) < 0 ? fail("enter the working directory /%s: %m", build.workdir) : 0;
}
