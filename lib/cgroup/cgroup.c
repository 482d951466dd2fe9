#include "cgroup/cgroup.h"

#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/state.h"
#include "base/units.h"
#include "cgroup/removal.h"
#include "spec/wording.h"

enum {
    MEMBERSHIP_MAX = 8192
};

/* The path in the line "ID:CONTROLLERS:PATH" for a controller. */
static char *member_path(const char *membership, const char *controller)
{
    scoped_str lines = xstrdup(membership);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (controller ? list_has_word(controllers, controller) : !*controllers))
            return xstrdup(line);
    }
    return NULL;
}

char *cgroup_own_path(const char *membership, const char *controller)
{
    scoped_str path = member_path(membership, controller);
    if (!path || str_after(path, "/.."))
        return fail_null("this process is in no %s cgroup", controller ? controller : "v2");
    /* The usual place first: reading the mount table costs as much as making the cgroup. */
    scoped_str usual =
        xasprintf("/sys/fs/cgroup%s%s%s", controller ? "/" : "", controller ? controller : "", path);
    scoped_str witness = xasprintf("%s/cgroup.procs", usual);
    if (access(witness, F_OK) == 0)
        return str_take(&usual);
    scoped_str table = mountinfo_read();
    struct mount_line line;
    for (char *cursor = table; mountinfo_next(&cursor, &line);) {
        bool fits = controller ? str_is(line.type, "cgroup") && list_has_word(line.options, controller)
                               : str_is(line.type, "cgroup2");
        if (fits && path_within(path, line.root))
            return xasprintf("%s%s", line.point, path + (str_is(line.root, "/") ? 0 : strlen(line.root)));
    }
    return fail_null("no %s cgroup is mounted", controller ? controller : "v2");
}

int64_t cgroup_number(int dir, const char *file, const char *key)
{
    char text[1024];
    if (dir < 0 || read_small(dir, file, text, sizeof text) <= 0)
        return -1;
    return key ? keyed_number(text, key) : strtoll(text, NULL, 10);
}

int cgroup_limit_tasks(int dir, int64_t tasks)
{
    enum {
        KERNEL_MAX = 4 << 20
    };
    return write_small(dir, "pids.max", "%lld", (long long)(tasks < KERNEL_MAX ? tasks : KERNEL_MAX));
}

int64_t cgroup_cpu_period(int64_t thousandths)
{
    return thousandths < 10 ? 1000000 : 100000; /* the kernel takes no quota under 1 ms */
}

int64_t cgroup_cpu_quota(int64_t thousandths)
{
    return cgroup_cpu_period(thousandths) * thousandths / 1000;
}

int cgroup_add_dir(struct cgroup *cgroup, int parent)
{
    for (size_t i = 0; i < cgroup->dir_count; i++)
        if (cgroup->dirs[i].parent == parent)
            return cgroup->dirs[i].fd;
    if (mkdirat(parent, cgroup->name, 0755) < 0)
        return fail("make a cgroup: %m");
    scoped_fd fd = openat(parent, cgroup->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_SH) < 0) {
        error_set("open the new cgroup: %m");
        unlinkat(parent, cgroup->name, AT_REMOVEDIR);
        return -1;
    }
    cgroup->dirs[cgroup->dir_count++] = (struct cgroup_dir){parent, fd};
    return fd_take(&fd);
}

static const struct cgroup_driver *choose_driver(char membership[MEMBERSHIP_MAX])
{
    const char *named = env_value("KERN_CGROUP");
    if (str_is(named, "none"))
        return fail_null("KERN_CGROUP is none");
    if (read_small(AT_FDCWD, "/proc/self/cgroup", membership, MEMBERSHIP_MAX) <= 0)
        return fail_null("read /proc/self/cgroup: %m");
    scoped_str in_v1 = named ? NULL : member_path(membership, "memory");
    return in_v1 ? &cgroup1_driver : &cgroup2_driver;
}

/* Where the caller has named a cgroup, doing without is no option. */
static int fail_if_named(void)
{
    const char *named = env_value("KERN_CGROUP");
    if (!named || str_is(named, "none"))
        return 0;
    return fail(
        "KERN_CGROUP=%s: %s; name a cgroup v2 directory that is delegated to you and holds no process", named,
        last_error());
}

static int open_site(struct cgroup_site *site, const struct caps *caps, bool may_arrange)
{
    *site = (struct cgroup_site){.parents = {-1, -1, -1}};
    if (!caps->limit[CAP_MEMORY] && !caps->limit[CAP_PIDS] && !caps->limit[CAP_CPU])
        return 0;
    snprintf(site->prefix, sizeof site->prefix, CGROUP_NAME_PREFIX "%d-%llx", getpid(), (long long)now());
    char membership[MEMBERSHIP_MAX];
    const struct cgroup_driver *driver = choose_driver(membership);
    if (driver && driver->open_site(site, membership, caps, may_arrange) == 0)
        site->driver = driver;
    site->why_not = xstrdup(last_error()); /* also for a cap that v1 has no controller for */
    return site->driver ? 0 : fail_if_named();
}

int cgroup_site_open(struct cgroup_site *site, const struct caps *caps)
{
    return open_site(site, caps, true);
}

void cgroup_site_find(struct cgroup_site *site)
{
    open_site(site, &(struct caps){.limit = {1, 1, 1}}, false);
}

bool cgroup_site_has_new_parent(const struct cgroup_site *site, enum cap cap)
{
    for (enum cap earlier = 0; earlier < cap; earlier++)
        if (site->parents[earlier] == site->parents[cap])
            return false;
    return site->parents[cap] >= 0;
}

bool cgroup_site_is_own(const struct cgroup_site *site)
{
    struct stat info;
    for (size_t i = 0; i < COUNT(site->parents); i++)
        if (site->parents[i] >= 0 && (fstat(site->parents[i], &info) < 0 || info.st_uid != geteuid() ||
                                      (!(info.st_mode & S_IWUSR) && info.st_gid != getegid())))
            return false;
    /* To move a process there, a user must also be able to write where the two cgroups' paths meet. */
    return geteuid() != 0 || !env_value("KERN_CGROUP") || !site->driver;
}

static int settle_holders(struct caps *caps, struct cgroup_wish wish)
{
    for (enum cap cap = 0; cap < CAP_COUNT; cap++) {
        if (!caps->limit[cap] || caps->holder[cap] != HELD_BY_NONE)
            continue;
        if (wish.require_kernel && cap <= CAP_PIDS)
            return fail_about(KEY(require_limits),
                              "%s: the kernel cannot hold the %s cap: %s; kern doctor names the remedy",
                              WORD(require_limits), cap_name(cap), last_error());
        /* Only a box has volumes. */
        if (cap != CAP_DISK || wish.has_box)
            caps->holder[cap] = HELD_BY_WATCHDOG;
    }
    return 0;
}

int cgroup_create(struct cgroup *cgroup, const struct cgroup_site *site, struct caps *caps,
                  struct cgroup_wish wish)
{
    static unsigned made;
    *cgroup = NO_CGROUP;
    cgroup->memory_limit = caps->limit[CAP_MEMORY];
    snprintf(cgroup->name, sizeof cgroup->name, "%s%x", site->prefix, made++);
    error_set("%s", site->why_not ? site->why_not : "");
    struct caps held = *caps;
    bool failed = site->driver && site->driver->create(cgroup, site, &held, wish.own_tasks) < 0;
    if (!failed) {
        cgroup->driver = site->driver;
        *caps = held;
    }
    int result = failed && fail_if_named() < 0 ? -1 : settle_holders(caps, wish);
    if (failed || result < 0) {
        cgroup_remove(cgroup);
        *cgroup = NO_CGROUP;
    }
    return result;
}

pid_t cgroup_fork(const struct cgroup *cgroup, unsigned long namespaces, int *pidfd, bool *is_inside)
{
    unsigned long flags = namespaces | (pidfd ? CLONE_PIDFD : 0);
    /* Being born there skips the global lock of a migration. */
    *is_inside = true;
    if (cgroup->driver == &cgroup2_driver) {
        struct clone_args args = {.flags = flags | CLONE_INTO_CGROUP,
                                  .pidfd = (uintptr_t)pidfd,
                                  .exit_signal = SIGCHLD,
                                  .cgroup = (unsigned)cgroup->dirs[0].fd};
        pid_t pid = (pid_t)syscall(SYS_clone3, &args, sizeof args);
        if (pid >= 0 || errno != ENOSYS) /* a container's seccomp filter hides clone3 */
            return pid;
    }
    *is_inside = !cgroup->driver;
    return flags ? (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, pidfd, NULL, NULL) : fork();
}

int cgroup_enter(const struct cgroup *cgroup)
{
    for (size_t i = 0; i < cgroup->dir_count; i++)
        if (write_small(cgroup->dirs[i].fd, cgroup->driver->members_file, "0") < 0)
            return fail("join the cgroup: %m");
    return 0;
}

bool cgroup_out_of_memory(struct cgroup *cgroup)
{
    return cgroup->driver && cgroup->by_cap[CAP_MEMORY] >= 0 && cgroup->driver->out_of_memory(cgroup);
}

void cgroup_observe(struct cgroup *cgroup, const struct caps *caps, enum cap cap, int dir)
{
    cgroup->driver = caps->holder[cap] == HELD_BY_CGROUP2 ? &cgroup2_driver : &cgroup1_driver;
    cgroup->by_cap[cap] = dir;
    cgroup->memory_limit = caps->limit[CAP_MEMORY];
}

int64_t cgroup_forks_refused(const struct cgroup *cgroup)
{
    return cgroup_number(cgroup->by_cap[CAP_PIDS], "pids.events", "max");
}

struct cgroup_usage cgroup_usage(const struct cgroup *cgroup)
{
    struct cgroup_usage usage = {-1, -1, cgroup_forks_refused(cgroup)};
    cgroup->driver->usage(cgroup, &usage);
    return usage;
}
