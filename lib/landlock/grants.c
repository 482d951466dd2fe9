#include "landlock/grants.h"

#include "base/fd.h"
#include "base/landlock.h"
#include "base/path.h"
#include "rootfs/host_root.h"
#include "rootfs/rootfs.h"
#include "spec/wording.h"

/* Any other box has files of its own under these names. */
static const char *const of_accounts[] = {"/etc/passwd", "/etc/group", "/etc/hosts", "/etc/nsswitch.conf",
                                          NULL};
static const char *const of_network[] = {"/etc/resolv.conf", "/etc/host.conf", "/etc/gai.conf", NULL};
/* Any other box lacks these. Here they are seen, and programs complain if they cannot read them. */
static const char *const expected_in_etc[] = {
    "python3*", "*-release", "debian_version", "bash.bashrc", "inputrc", "localtime", NULL};
static const char *const devices[] = {"/dev/null",    "/dev/zero", "/dev/full", "/dev/random",
                                      "/dev/urandom", "/dev/tty",  "/dev/ptmx", NULL};
/* The rest of /proc would show other processes' command lines. */
static const char *const of_machine[] = {"/proc/cpuinfo",
                                         "/proc/meminfo",
                                         "/proc/stat",
                                         "/proc/uptime",
                                         "/proc/loadavg",
                                         "/proc/version",
                                         "/proc/filesystems",
                                         "/proc/sys/vm",
                                         "/sys/devices/system/cpu",
                                         "/sys/kernel/mm/transparent_hugepage",
                                         NULL};

struct grants {
    int ruleset;
    struct strv hidden; /* absolute paths with no symlink in them */
};

static bool hides_below(const struct grants *grants, const char *path)
{
    for (size_t i = 0; i < grants->hidden.count; i++)
        if (path_within(grants->hidden.items[i], path) && !str_is(grants->hidden.items[i], path))
            return true;
    return false;
}

/* A right holds for all below it. So a directory above a hidden file may only be listed, and each of its
 * other entries gets a rule of its own. Sets errno. */
static int grant(const struct grants *grants, int place, const char *path, uint64_t rights)
{
    struct stat info;
    if (fstat(place, &info) < 0)
        return -1;
    if (!S_ISDIR(info.st_mode))
        return S_ISLNK(info.st_mode) ? 0 : landlock_grant(grants->ruleset, place, rights & RIGHTS_OF_A_FILE);
    if (!hides_below(grants, path))
        return landlock_grant(grants->ruleset, place, rights);
    scoped_dir listing = dir_open(place, ".");
    for (struct dirent *entry; (entry = dir_next(listing));) {
        scoped_str below = path_join(path, entry->d_name);
        if (strv_has(&grants->hidden, below))
            continue;
        scoped_fd inner = openat(place, entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (inner < 0 ? errno != ENOENT && errno != EACCES : grant(grants, inner, below, rights) < 0)
            return -1;
    }
    return landlock_grant(grants->ruleset, place, MAY_LIST);
}

/* What the host lacks, or has closed, is left out. */
static int grant_paths(const struct grants *grants, const char *const *paths, uint64_t rights)
{
    for (; paths && *paths; paths++) {
        scoped_fd place = open(*paths, O_PATH | O_CLOEXEC);
        if (place < 0 ? !is_missing(errno) && errno != EACCES : grant(grants, place, *paths, rights) < 0)
            return fail("let the box use %s: %m", *paths);
        if (path_within(*paths, "/proc"))
            fd_take(&place);
    }
    return 0;
}

static int grant_host(const struct grants *grants, const struct box_spec *spec)
{
    scoped_strv shown = {0};
    if (host_root_list(&shown, expected_in_etc) < 0 ||
        grant_paths(grants, (const char *const *)shown.items, RIGHTS_TO_READ) < 0 ||
        grant_paths(grants, of_accounts, RIGHTS_TO_READ) < 0 ||
        grant_paths(grants, of_machine, RIGHTS_TO_READ) < 0 ||
        grant_paths(grants, spec->settings->host_network ? of_network : NULL, RIGHTS_TO_READ) < 0 ||
        grant_paths(grants, devices, RIGHTS_OF_A_FILE & ~MAY_EXECUTE) < 0)
        return -1;
    /* Programs plan by the limits of their cgroup, and DuckDB gives up if it sees a file that it cannot read.
     * The names of other cgroups are not listed. */
    if (grant_paths(grants, LIST("/sys/fs/cgroup"), MAY_READ) < 0)
        return -1;
    /* Programs close their fds by the list in /proc/self/fd. */
    return grant_paths(grants, LIST("/proc"), MAY_LIST);
}

static int grant_writing(const struct grants *grants, int place, const char *path)
{
    if (grant(grants, place, path, RIGHTS_TO_CHANGE) < 0)
        return fail("let the box change %s: %m", path);
    return status_send((struct report){.kind = REPORT_WRITABLE, .fds = {place}, .fd_count = 1});
}

static int grant_volume(const struct grants *grants, const struct box_spec *spec, const struct volume *volume)
{
    scoped_fd source = volume_open(volume);
    scoped_str path = source < 0 ? NULL : fd_path(source);
    if (source < 0)
        return error_concerns(KEY(volumes)), -1;
    if (!str_is(path, volume->target))
        return fail_about(KEY(volumes), "volume %s: it is no longer at %s", volume->source, volume->target);
    if (volume->read_only || spec->kind == BOX_TEMPLATE)
        return grant(grants, source, path, volume->read_only ? RIGHTS_TO_READ : RIGHTS_TO_CHANGE) < 0
                   ? fail("let the box use %s: %m", path)
                   : 0;
    return grant_writing(grants, source, path) < 0 ||
                   (caps_watched(&spec->caps, CAP_DISK) && rootfs_show_volume(source) < 0)
               ? -1
               : 0;
}

static int grant_prefix(const struct grants *grants, const struct box_spec *spec)
{
    const char *prefix = spec->image.prefix;
    if (!prefix || !spec->settings->write_through)
        return grant_paths(grants, LIST(prefix), RIGHTS_TO_READ);
    scoped_fd dir = open(prefix, O_PATH | O_CLOEXEC);
    return grant_writing(grants, dir, prefix);
}

/* A domain can only narrow, so a template has all that any of its children is to have. That takes in the
 * session, with the directories of each call, and kern itself for their inits. */
static int grant_for_children(const struct grants *grants, const struct box_spec *spec)
{
    scoped_str session = path_parent(spec->settings->scratch);
    return grant_paths(grants, LIST(session), RIGHTS_TO_CHANGE) < 0
               ? -1
               : grant_paths(grants, LIST("/proc", "/proc/self/exe"), RIGHTS_TO_READ);
}

static void list_hidden(const struct volumes *volumes, struct strv *hidden)
{
    each_item (volume, volumes)
        each_item (guard, &volume->guards)
            if (guard_hides(guard) && volume_keeps_guard(volumes, volume, guard))
                strv_add_owned(hidden, path_join(volume->target, guard->path));
}

static int grant_all(const struct grants *grants, const struct box_spec *spec, int temporary)
{
    if (landlock_grant(grants->ruleset, temporary, RIGHTS_TO_CHANGE) < 0)
        return fail("let the box change its temporary directory: %m");
    if (grant_host(grants, spec) < 0 || grant_prefix(grants, spec) < 0)
        return -1;
    each_item (volume, &spec->settings->volumes)
        if (grant_volume(grants, spec, volume) < 0)
            return -1;
    return spec->kind == BOX_TEMPLATE ? grant_for_children(grants, spec) : 0;
}

int grants_make(const struct box_spec *spec, int temporary)
{
    scoped_fd ruleset = landlock_ruleset_new(spec->settings->host_network);
    if (ruleset < 0)
        return fail("make a Landlock ruleset: %m");
    struct grants grants = {.ruleset = ruleset};
    host_root_list_hidden(&grants.hidden);
    if (spec->kind != BOX_TEMPLATE)
        list_hidden(&spec->settings->volumes, &grants.hidden);
    int result = grant_all(&grants, spec, temporary);
    strv_free(&grants.hidden);
    return result < 0 ? -1 : fd_take(&ruleset);
}

int grants_add_own(int ruleset)
{
    struct stat info;
    scoped_fd own = open("/proc/self", O_PATH | O_CLOEXEC);
    if (own < 0 || landlock_grant(ruleset, own, MAY_READ) < 0)
        return fail("let the program read /proc/self: %m");
    /* For /dev/stdin and its kin. A pipe needs no rule, and a memfd can have none. */
    for (int fd = 0; fd < 3; fd++)
        if (fstat(fd, &info) == 0 && (S_ISREG(info.st_mode) || S_ISCHR(info.st_mode)))
            landlock_grant(ruleset, fd, S_ISREG(info.st_mode) ? MAY_READ : MAY_READ | MAY_WRITE);
    return 0;
}
