#include "rootfs/stage.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/scratch_dir.h"
#include "base/session_root.h"
#include "rootfs/etc_files.h"
#include "rootfs/host_root.h"
#include "rootfs/kernel_fs.h"
#include "rootfs/mount.h"
#include "rootfs/sys_fs.h"
#include "spec/wording.h"

struct stage_sources {
    int devices[DEVICE_COUNT];
    int bytecode, prefix; /* of the image; each may be -1 */
    struct strv borrowed; /* from the host, for the host image */
};

static int open_sources(struct stage_sources *sources, const struct box_spec *spec)
{
    const struct image_dir *image = &spec->image;
    unsigned flags = spec->settings->write_through ? MOUNT_PLAIN : MOUNT_READ_ONLY;
    bool wants_bytecode = image->bytecode && !spec->settings->no_pyc_cache;
    sources->bytecode = wants_bytecode ? open(image->bytecode, O_PATH | O_CLOEXEC) : -1;
    sources->prefix = image->prefix ? mount_clone(AT_FDCWD, image->prefix, flags) : -1;
    if (image->prefix && sources->prefix < 0)
        return fail("mount %s: %m", image->prefix);
    return devices_borrow(sources->devices);
}

static int make_dir(const struct stage *stage, const char *name, mode_t mode)
{
    return mkdirat(stage->dir, name, mode) < 0 ? -1 : openat(stage->dir, name, O_PATH | O_CLOEXEC);
}

int stage_begin(struct stage *stage, const struct box_spec *spec, int image, const struct identity *identity,
                int tmpfs)
{
    *stage = (struct stage){.dir = tmpfs, .scratch = -1, .sources = xcalloc(1, sizeof *stage->sources)};
    struct layer *layer = &stage->layer;
    if (tmpfs < 0 || open_sources(stage->sources, spec) < 0)
        return -1;
    if (mount_attach(tmpfs, AT_FDCWD, "/dev") < 0 || mkdirat(tmpfs, "root", 0755) < 0 ||
        (layer->dir = make_dir(stage, "layer", 0755)) < 0 ||
        (stage->empty_dir = make_dir(stage, "empty.d", 0555)) < 0 ||
        (stage->empty_file = openat(tmpfs, "empty", O_RDONLY | O_CREAT | O_CLOEXEC, 0444)) < 0)
        return fail("prepare the staging tmpfs: %m");
    layer->image = image < 0 ? layer->dir : image;
    if ((image < 0 && host_root_lay_out(layer, &stage->sources->borrowed) < 0) ||
        layer_claim(layer, "proc") < 0 || layer_claim(layer, "dev") < 0 ||
        sys_lay_out(layer, &spec->caps) < 0)
        return -1;
    return etc_files_write(layer, spec, identity);
}

/* Unless the changes to the root have a place on a disk already, or can be kept in memory. */
static int find_scratch(struct stage *stage)
{
    if (stage->scratch >= 0 || can_hold_changes(stage->dir))
        return 0;
    if ((stage->scratch = scratch_dir_make(LIST(session_root_parent(), "/var/tmp"), false)) >= 0)
        return status_send((struct report){.kind = REPORT_SCRATCH, .fds = {stage->scratch}, .fd_count = 1});
    status_note("a directory of the image cannot be removed, as this kernel's tmpfs has no user attributes; "
                "set TMPDIR to a directory on a disk");
    return 0;
}

static int new_overlay(struct stage *stage, bool writable)
{
    scoped_buf lower = {0};
    if (writable && find_scratch(stage) < 0)
        return -1;
    if (!writable || stage->scratch >= 0)
        buf_printf(&lower, "%s:", fd_link(stage->layer.dir).path);
    if (stage->sources->bytecode >= 0)
        buf_printf(&lower, "%s:", fd_link(stage->sources->bytecode).path);
    buf_printf(&lower, "%s", fd_link(stage->layer.image).path);
    if (writable)
        return mount_new_overlay(lower.data, stage->scratch < 0 ? stage->dir : stage->scratch, "layer",
                                 false);
    scoped_str setting = xasprintf("lowerdir=%s", lower.data);
    return mount_new("overlay", MOUNT_READ_ONLY, (const char *[]){setting, "userxattr", NULL});
}

int stage_open_point(const struct stage *stage, const char *point, bool is_dir)
{
    if (is_dir)
        return make_dirs(stage->root, point, 0755);
    scoped_str parent = path_parent(point);
    scoped_fd dir = make_dirs(stage->root, parent, 0755);
    if (dir < 0 || (mknodat(dir, path_base(point), S_IFREG | 0644, 0) < 0 && errno != EEXIST))
        return -1;
    return open_resolved(dir, path_base(point), O_PATH);
}

/* With no overlay, a generated file can only be mounted over one that the image has. */
static int mount_bare_image(struct stage *stage, unsigned flags)
{
    if (mount_attach(stage->root = mount_clone(stage->layer.image, "", flags), stage->dir, "root") < 0)
        return fail("mount the image: %m");
    /* These can succeed only under --write-through. If they were needed, the mounts on them say so. */
    mkdirat(stage->root, "proc", 0755);
    mkdirat(stage->root, "dev", 0755);
    mkdirat(stage->root, "sys", 0755);
    for (size_t i = 0; i < stage->layer.files.count; i++) {
        const char *path = stage->layer.files.items[i];
        scoped_fd over = open_resolved(stage->root, path, O_PATH | O_NOFOLLOW);
        if (over < 0)
            over = stage_open_point(stage, path, false);
        if (over >= 0 && mount_bind(stage->layer.dir, path, over, "", MOUNT_READ_ONLY) < 0)
            return fail("mount /%s: %m", path);
    }
    return 0;
}

static int mount_root(struct stage *stage, const struct box_spec *spec)
{
    const struct stage_sources *sources = stage->sources;
    if (!spec->image.rootfs) {
        /* Node looks for packages in every directory above the code. */
        if (sources->prefix >= 0 && faccessat(sources->prefix, "node_modules", F_OK, 0) == 0 &&
            symlinkat(HOST_PREFIX "/node_modules", stage->layer.dir, "node_modules") < 0 && errno != EEXIST)
            return fail("link /node_modules in the box: %m");
        scoped_str prefix = sources->prefix < 0 ? NULL : layer_provide(&stage->layer, HOST_PREFIX, true);
        stage->root =
            stage->scratch >= 0
                ? mount_new_overlay(fd_link(stage->layer.dir).path, stage->scratch, "layer", false)
                : mount_clone(stage->layer.dir, "", spec->settings->writable ? MOUNT_PLAIN : MOUNT_READ_ONLY);
        if (mount_attach(stage->root, stage->dir, "root") < 0 ||
            (sources->prefix >= 0 && (!prefix || mount_attach(sources->prefix, stage->root, prefix) < 0)))
            return fail("mount the root: %m");
        return host_root_mount(stage->root, stage->layer.dir, stage->empty_file, &sources->borrowed);
    }
    if (spec->settings->write_through)
        return mount_bare_image(stage, MOUNT_PLAIN);
    if ((stage->root = new_overlay(stage, spec->settings->writable)) >= 0)
        return mount_attach(stage->root, stage->dir, "root") < 0 ? fail("mount the root: %m") : 0;
    /* The kernel has no overlayfs, or the root has mounts below it. */
    if (spec->settings->writable)
        return fail_about(KEY(writable), "%s needs overlayfs, which cannot be mounted on this root: %m",
                          WORD(writable));
    status_note("overlayfs cannot be mounted on this root (%m), so the box has only the mount points and "
                "files of /etc that the image has");
    stage->is_makeshift = true;
    return mount_bare_image(stage, MOUNT_READ_ONLY);
}

int stage_mount_root(struct stage *stage, const struct box_spec *spec)
{
    const struct settings *settings = spec->settings;
    if (mount_root(stage, spec) < 0 ||
        sys_mount(stage->root, stage->layer.dir,
                  settings->writable || settings->write_through || stage->is_makeshift) < 0)
        return -1;
    return (stage->dev = dev_mount(stage->root, stage->sources->devices)) < 0 ? -1 : 0;
}

int stage_keep(const struct stage *stage, int proc)
{
    int namespace = mounts_pivot(stage->dir) < 0 ? -1 : openat(proc, "self/ns/mnt", O_RDONLY | O_CLOEXEC);
    return namespace < 0 ? fail("keep the root for other boxes: %m") : namespace;
}

int stage_copy(struct stage *stage, int namespace, int image)
{
    *stage = (struct stage){.dir = -1, .dev = -1, .scratch = -1};
    if (setns(namespace, CLONE_NEWNS) < 0 || unshare(CLONE_NEWNS) < 0 ||
        (stage->root = open("/root", O_PATH | O_CLOEXEC)) < 0 ||
        (stage->layer.dir = open("/layer", O_PATH | O_CLOEXEC)) < 0 ||
        (stage->empty_dir = open("/empty.d", O_PATH | O_CLOEXEC)) < 0 ||
        (stage->empty_file = open("/empty", O_PATH | O_CLOEXEC)) < 0)
        return fail("copy the sandbox's root: %m");
    stage->layer.image = image < 0 ? stage->layer.dir : image;
    return 0;
}
