#include "rootfs/rootfs.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/stir.h"
#include "rootfs/etc_files.h"
#include "rootfs/host_root.h"
#include "rootfs/kernel_fs.h"
#include "rootfs/mount.h"
#include "rootfs/stage.h"
#include "rootfs/volume_guard.h"
#include "spec/draft_link.h"
#include "spec/refuse.h"
#include "spec/wording.h"

struct planned_mount {
    const struct volume *volume;
    int tree;
    bool is_dir;
    char *point; /* resolved in the image */
};

/* Its fds are left open: PID 1 closes them all at once, and the program never inherits them. */
struct build {
    const struct box_spec *spec;
    const struct home *home;
    struct volume in_home;
    struct planned_mount *plan;
    size_t count;
    struct stage stage;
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

bool rootfs_has_disk_cap(const struct box_spec *spec)
{
    const struct volumes *volumes = &spec->settings->volumes;
    bool can_write = spec->settings->write_through || spec->settings->writable || spec->settings->persist;
    for (size_t i = 0; i < volumes->count; i++)
        can_write |= volumes->items[i].source && !volumes->items[i].read_only;
    return can_write && caps_watched(&spec->caps, CAP_DISK) && spec->kind != BOX_TEMPLATE;
}

int rootfs_show_volume(int source)
{
    return status_send((struct report){
        .kind = REPORT_VOLUME, .free_bytes = disk_free(source), .fds = {source}, .fd_count = 1});
}

static int show_other_writes(const struct box_spec *spec)
{
    const char *path =
        spec->settings->write_through ? spec->image.rootfs ?: spec->image.prefix : spec->settings->scratch;
    if (!path)
        return 0;
    scoped_fd root = open(path, O_PATH | O_CLOEXEC);
    return root < 0 ? fail("open %s: %m", path) : rootfs_show_volume(root);
}

static int await_measuring(void)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail("make a pipe: %m");
    scoped_fd done = ends[0];
    int result = status_send((struct report){.kind = REPORT_MEASURE, .fds = {ends[1]}, .fd_count = 1});
    close(ends[1]);
    return result == 0 && read(done, &(char){0}, 1) < 0 ? fail("wait for the disk cap: %m") : result;
}

int rootfs_finish_showing(const struct box_spec *spec)
{
    if (show_other_writes(spec) < 0)
        return -1;
    return disk_cap_is_small(spec->caps.limit[CAP_DISK]) ? await_measuring() : 0;
}

static int mount_draft(const struct build *build, struct planned_mount *planned, int source)
{
    struct stat folder;
    if (build->spec->caller.uid && fstat(source, &folder) == 0 &&
        (folder.st_uid != geteuid() || folder.st_gid != getegid()))
        status_note("%s has another owner or group, and a draft cannot change such files; run kern under "
                    "that group, with sg",
                    planned->volume->source);
    const char *draft = planned->volume->draft;
    scoped_str path = path_join(draft, DRAFT_CHANGES);
    scoped_fd changes = open(path, O_PATH | O_CLOEXEC);
    scoped_fd keeper = changes < 0 ? -1 : draft_link_connect(draft);
    if (keeper < 0 || (planned->tree = draft_link_ask(keeper, ASK_MOUNT)) < 0)
        return fail("mount the draft of %s: %m", planned->volume->source);
    return caps_watched(&build->spec->caps, CAP_DISK) ? rootfs_show_volume(changes) : 0;
}

static int clone_volume(const struct build *build, struct planned_mount *planned)
{
    const struct volume *volume = planned->volume;
    struct stat info;
    scoped_fd source = volume_open(volume);
    if (source < 0)
        return error_concerns(KEY(volumes)), -1;
    if (volume->is_draft)
        return mount_draft(build, planned, source);
    if (fstat(source, &info) < 0 ||
        (planned->tree = mount_clone(source, "", volume->read_only ? MOUNT_READ_ONLY : MOUNT_PLAIN)) < 0)
        return fail("mount %s: %m", volume->source);
    planned->is_dir = S_ISDIR(info.st_mode);
    return volume->read_only || !caps_watched(&build->spec->caps, CAP_DISK) ? 0 : rootfs_show_volume(source);
}

/* A template sees no volume. What its imports write to the stand-in shows that they cannot be learned. */
static int stand_in_for_volume(const struct build *build, struct planned_mount *planned)
{
    struct stat source;
    if (stat(planned->volume->source, &source) < 0)
        return fail_about(KEY(volumes), "volume %s: %m", planned->volume->source);
    planned->is_dir = S_ISDIR(source.st_mode);
    return planned->is_dir && (planned->tree = new_tmpfs(build, "755", 0, true)) < 0 ? -1 : 0;
}

static bool is_planned(const struct build *build, const char *target)
{
    for (size_t i = 0; i < build->count; i++)
        if (str_is(build->plan[i].volume->target, target))
            return true;
    return false;
}

static int plan_mount(struct build *build, const struct volume *volume)
{
    if (is_planned(build, volume->target))
        return 0; /* the caller's takes the place of a default */
    struct planned_mount *planned = array_push(build->plan, build->count);
    *planned = (struct planned_mount){.volume = volume, .is_dir = true};
    if (volume->source)
        return (build->spec->kind == BOX_TEMPLATE ? stand_in_for_volume : clone_volume)(build, planned);
    return (planned->tree = new_tmpfs(build, "1777", volume->size, true)) < 0 ? -1 : 0;
}

/* A directory of a lasting box's scratch space, which an earlier box may have made. */
static int open_scratch(const struct build *build, const char *name)
{
    scoped_str path = path_join(build->spec->settings->scratch, name);
    int dir = mkdir(path, 0700) < 0 && errno != EEXIST
                  ? -1
                  : open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return dir < 0 ? fail("make %s: %m", path) : dir;
}

/* On a disk, as files in memory that outlast their call could leave no room for any process. */
static int plan_lasting_tmp(struct build *build, const struct volume *volume, const char *name)
{
    if (build->spec->kind != BOX_LASTING || is_planned(build, volume->target))
        return plan_mount(build, volume);
    scoped_fd dir = open_scratch(build, name);
    if (dir < 0)
        return -1;
    int tree = chmod(fd_link(dir).path, 01777) < 0 ? -1 : mount_clone(dir, "", MOUNT_PLAIN);
    *array_push(build->plan, build->count) = (struct planned_mount){volume, tree, .is_dir = true};
    return tree < 0 ? fail("mount %s: %m", volume->target) : 0;
}

static int plan_defaults(struct build *build)
{
    static struct volume tmp = {.target = "/tmp"}, var_tmp = {.target = "/var/tmp"},
                         shm = {.target = "/dev/shm"};
    bool lasts = build->spec->settings->persist;
    shm.size = lasts ? build->spec->caps.limit[CAP_MEMORY] / 2 : 0;
    if (plan_lasting_tmp(build, &tmp, "tmp") < 0 ||
        (lasts && plan_lasting_tmp(build, &var_tmp, "var-tmp") < 0))
        return -1;
    return plan_mount(build, &shm);
}

static int plan_home(struct build *build)
{
    build->in_home.target = build->home->writable;
    scoped_fd changes = build->spec->kind == BOX_LASTING ? open_scratch(build, SCRATCH_HOME) : -1;
    int tree = build->spec->kind != BOX_LASTING
                   ? home_make_writable(build->home, new_tmpfs(build, "755", 0, true))
               : changes < 0 ? -1
                             : home_make_lasting(build->home, changes);
    *array_push(build->plan, build->count) = (struct planned_mount){&build->in_home, tree, .is_dir = true};
    return tree < 0 ? -1 : 0;
}

static int plan_mounts(struct build *build)
{
    for (size_t i = 0; i < build->spec->settings->volumes.count; i++)
        if (plan_mount(build, &build->spec->settings->volumes.items[i]) < 0)
            return -1;
    if (plan_defaults(build) < 0 || (build->home->writable && plan_home(build) < 0))
        return -1;
    return rootfs_has_disk_cap(build->spec) ? rootfs_finish_showing(build->spec) : 0;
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
    planned->point = nested ? path_resolve(build->stage.layer.dir, target)
                            : layer_provide(&build->stage.layer, target, planned->is_dir);
    if (!planned->point)
        return nested ? fail("resolve %s: %m", target) : -1;
    scoped_str landing = xasprintf("/%s", planned->point);
    return refuse_target(landing) < 0
               ? fail_explained("%s leads to %s in the image: %s", target, landing, last_error())
               : 0;
}

/* In a copy of a stage the layer has them all already, and they are only found. */
static int provide_mount_points(struct build *build)
{
    for (size_t i = 0; i < build->count; i++)
        if (provide_mount_point(build, &build->plan[i]) < 0)
            return -1;
    qsort(build->plan, build->count, sizeof *build->plan, outer_first);
    const char *workdir = build->spec->settings->workdir ?: build->spec->image.config.workdir;
    return (build->workdir = layer_provide(&build->stage.layer, workdir ? workdir : "/", true)) ? 0 : -1;
}

static const char *point_hint(void)
{
    return errno == EROFS   ? "; it does not exist, and lies in a read-only mount"
           : errno == ELOOP ? "; a symlink is in the way"
                            : "";
}

static int attach_planned(const struct build *build)
{
    const struct stage *stage = &build->stage;
    struct guard_site site = {&build->spec->settings->volumes,
                              stage->root,
                              stage->empty_dir,
                              stage->empty_file,
                              stage->layer.dir,
                              -1,
                              0};
    bool is_stand_in = build->spec->kind == BOX_TEMPLATE;
    for (size_t i = 0; i < build->count; i++) {
        const struct planned_mount *planned = &build->plan[i];
        scoped_fd point = stage_open_point(stage, planned->point, planned->is_dir);
        if (point >= 0 && planned->volume->source && planned->is_dir && !is_stand_in) {
            if (volume_attach_guarded(&site, planned->volume, planned->tree, point) < 0)
                return -1;
        } else if (point < 0 || (is_stand_in && !planned->is_dir
                                     ? mount_bind(stage->empty_file, "", point, "", MOUNT_READ_ONLY)
                                     : mount_attach(planned->tree, point, "")) < 0) {
            return fail("mount on %s: %m%s", planned->volume->target, point_hint());
        }
    }
    return is_stand_in ? 0 : volumes_warn_git(&site);
}

static int finish_dev(const struct build *build)
{
    for (size_t i = 0; i < build->count; i++) {
        const struct planned_mount *planned = &build->plan[i];
        /* If this fails, so does the mount on it, which says why. */
        __attribute__((unused)) scoped_fd point =
            path_within(planned->point, "dev")
                ? stage_open_point(&build->stage, planned->point, planned->is_dir)
                : -1;
    }
    return mount_freeze(build->stage.dev) < 0 ? fail("make /dev read-only: %m") : 0;
}

static int copy_stage(struct build *build, int namespace, int image)
{
    return stage_copy(&build->stage, namespace, image) < 0 ? -1 : provide_mount_points(build);
}

static int build_stage(struct build *build, int image, const struct identity *identity, int host_proc)
{
    const struct box_spec *spec = build->spec;
    struct stage *stage = &build->stage;
    if (stage_begin(stage, spec, image, identity, new_tmpfs(build, "755", 0, spec->settings->writable)) < 0 ||
        (spec->kind == BOX_LASTING && spec->settings->writable &&
         (stage->scratch = open_scratch(build, "root")) < 0) ||
        provide_mount_points(build) < 0 || stage_mount_root(stage, spec) < 0 || finish_dev(build) < 0)
        return -1;
    if (stage->scratch >= 0 && spec->kind != BOX_LASTING && caps_watched(&spec->caps, CAP_DISK) &&
        rootfs_show_volume(stage->scratch) < 0)
        return -1;
    /* Each box that has to do without an overlay gets the note about it. */
    if (spec->root_source != ROOT_TO_SHARE || stage->is_makeshift)
        return 0;
    scoped_fd namespace = stage_keep(stage, host_proc);
    if (namespace < 0 ||
        status_send((struct report){.kind = REPORT_ROOT, .fds = {namespace}, .fd_count = 1}) < 0)
        return -1;
    return stage_copy(stage, namespace, image);
}

int rootfs_enter(const struct box_spec *spec, int image, const struct identity *identity,
                 const struct home *home, int host_proc)
{
    struct build build = {spec, .home = home};
    const struct stage *stage = &build.stage;
    if (mounts_make_private() < 0)
        return fail("make the mounts private: %m");
    scoped_fd proc = plan_mounts(&build) < 0 ? -1 : proc_make();
    if (proc < 0 || (spec->root_source == ROOT_SHARED ? copy_stage(&build, spec->shared_root, image)
                                                      : build_stage(&build, image, identity, host_proc)) < 0)
        return -1;
    if (proc_mount(proc, stage->root, stage->empty_dir, stage->empty_file, spec->caller.uid == 0) < 0 ||
        ptys_mount(stage->root) < 0 || attach_planned(&build) < 0)
        return -1;
    scoped_fd workdir = open_in_root(stage->root, build.workdir, O_PATH | O_DIRECTORY);
    if (workdir < 0 && (workdir = make_dirs(stage->root, build.workdir, 0755)) < 0)
        return fail("make the working directory /%s: %m%s", build.workdir, point_hint());
    if (mounts_pivot(stage->root) < 0)
        return fail("change to the new root: %m");
    return fchdir(workdir) < 0 ? fail("enter the working directory /%s: %m", build.workdir) : 0;
}

bool rootfs_can_be_shared(const struct settings *settings, const struct image_dir *image)
{
    /* An overlay does not see what changes beneath it, and anyone may change a plain directory. */
    return !settings->writable && (image->stored || !image->rootfs);
}

uint64_t rootfs_state(const struct settings *settings, const struct image_dir *image)
{
    uint64_t state = image->rootfs ? stir_identity(0, image->lock, "bytecode") : host_root_state(0);
    /* These hold a hidden directory, so Landlock has a rule for each of their entries. */
    if (settings_use_landlock(settings))
        state = stir_contents(stir_contents(state, AT_FDCWD, "/usr", 0), AT_FDCWD, "/usr/local", 0);
    /* The root has a file or a directory to mount each on. */
    for (size_t i = 0; i < settings->volumes.count; i++) {
        const struct volume *volume = &settings->volumes.items[i];
        struct stat source;
        if (volume->source && !volume->is_private && stat(volume->source, &source) == 0)
            state = stir(state, S_ISDIR(source.st_mode));
    }
    return etc_files_state(settings, state);
}
