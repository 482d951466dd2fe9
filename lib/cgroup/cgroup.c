#include "cgroup/cgroup.h"

#include <signal.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/procs.h"
#include "base/state.h"
#include "base/units.h"

#define NAME_PREFIX "kern-"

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
    scoped_fd owned = parent;
    struct stat wanted, known;
    if (parent < 0)
        return -1;
    /* v1 controllers can share a hierarchy. */
    for (size_t i = 0; i < cgroup->dir_count; i++)
        if (fstat(parent, &wanted) == 0 && fstat(cgroup->dirs[i].parent, &known) == 0 &&
            same_file(&wanted, &known))
            return cgroup->dirs[i].fd;
    if (mkdirat(parent, cgroup->name, 0755) < 0)
        return fail("make a cgroup: %m");
    scoped_fd fd = openat(parent, cgroup->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_SH) < 0) {
        error_set("open the new cgroup: %m");
        unlinkat(parent, cgroup->name, AT_REMOVEDIR);
        return -1;
    }
    cgroup->dirs[cgroup->dir_count++] = (struct cgroup_dir){fd_take(&owned), fd};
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

int cgroup_create(struct cgroup *cgroup, struct caps *caps, int own_tasks)
{
    *cgroup =
        (struct cgroup){.by_cap = {-1, -1, -1}, .oom_events = -1, .memory_limit = caps->limit[CAP_MEMORY]};
    if (!caps->limit[CAP_MEMORY] && !caps->limit[CAP_PIDS] && !caps->limit[CAP_CPU])
        return 0;
    snprintf(cgroup->name, sizeof cgroup->name, NAME_PREFIX "%d-%llx", getpid(), (long long)now());
    char membership[MEMBERSHIP_MAX];
    struct caps held = *caps;
    cgroup->driver = choose_driver(membership);
    if (!cgroup->driver)
        return 0;
    if (cgroup->driver->create(cgroup, membership, &held, own_tasks) == 0) {
        *caps = held;
        return 0;
    }
    cgroup_remove(cgroup);
    cgroup->driver = NULL;
    const char *named = env_value("KERN_CGROUP");
    return named ? fail("KERN_CGROUP=%s: %s; name a cgroup v2 directory that is delegated to you and holds "
                        "no process",
                        named, last_error())
                 : 0;
}

pid_t cgroup_fork(struct cgroup *cgroup)
{
    return cgroup->driver->fork(cgroup);
}

bool cgroup_out_of_memory(struct cgroup *cgroup)
{
    return cgroup->driver && cgroup->by_cap[CAP_MEMORY] >= 0 && cgroup->driver->out_of_memory(cgroup);
}

void cgroup_observe(struct cgroup *cgroup, const struct caps *caps, enum cap cap, int dir)
{
    if (!cgroup->driver)
        *cgroup = (struct cgroup){.driver = caps->holder[cap] == HELD_BY_CGROUP2 ? &cgroup2_driver
                                                                                 : &cgroup1_driver,
                                  .dirs = {{-1, dir}},
                                  .by_cap = {-1, -1, -1},
                                  .oom_events = -1};
    cgroup->by_cap[cap] = dir;
    cgroup->memory_limit = caps->limit[CAP_MEMORY];
}

struct cgroup_usage cgroup_usage(const struct cgroup *cgroup)
{
    struct cgroup_usage usage = {-1, -1, cgroup_number(cgroup->by_cap[CAP_PIDS], "pids.events", "max")};
    cgroup->driver->usage(cgroup, &usage);
    return usage;
}

/* A run inside this one makes its cgroup beneath, so both walks go down. */
static void kill_members(int dir)
{
    if (write_small(dir, "cgroup.kill", "1") == 0)
        return;
    /* v1 has only the list, which races with fork: callers repeat until the cgroup is empty. */
    scoped_buf list = {0};
    long pid;
    if (read_file(dir, "cgroup.procs", &list, 64 * MIB) == 0)
        for (char *at = list.data; (pid = strtol(at, &at, 10)) > 0;)
            kill((pid_t)pid, SIGKILL);
    scoped_dir listing = dir_open(dir, ".");
    for (struct dirent *entry; (entry = dir_next(listing));) {
        scoped_fd below = entry->d_type == DT_DIR ? openat(dir, entry->d_name, O_PATH | O_CLOEXEC) : -1;
        if (below >= 0)
            kill_members(below);
    }
}

static int remove_if_empty(int parent, const char *name)
{
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT)
        return 0;
    scoped_dir listing = dir_open(parent, name);
    for (struct dirent *entry; (entry = dir_next(listing));)
        if (entry->d_type == DT_DIR)
            remove_if_empty(dirfd(listing), entry->d_name);
    return unlinkat(parent, name, AT_REMOVEDIR);
}

int cgroup_remove(struct cgroup *cgroup)
{
    int64_t give_up = now() + 10 * SECOND;
    int result = 0;
    for (; cgroup->dir_count; cgroup->dir_count--) {
        struct cgroup_dir *dir = &cgroup->dirs[cgroup->dir_count - 1];
        for (int64_t pause = MS / 10; remove_if_empty(dir->parent, cgroup->name) < 0; pause += pause / 4) {
            if (errno != EBUSY || now() > give_up) {
                result = fail("remove cgroup %s: %m; the next run tries again", cgroup->name);
                break;
            }
            kill_members(dir->fd);
            nap(pause);
        }
        fd_drop(&dir->fd);
        fd_drop(&dir->parent);
    }
    fd_drop(&cgroup->oom_events);
    return result;
}

/* The pid covers the moment between a keeper's mkdir and its lock. The lock covers a keeper in another PID
 * namespace. A killed keeper can stay a zombie for long, which its pidfd shows. */
static bool is_abandoned(int dir, pid_t keeper)
{
    scoped_fd pidfd = pidfd_of(keeper);
    bool dead = pidfd < 0 ? errno == ESRCH : wait_readable(pidfd, 0) > 0;
    return dead && flock(dir, LOCK_EX | LOCK_NB) == 0;
}

static void sweep(int parent)
{
    scoped_dir listing = parent < 0 ? NULL : dir_open(parent, ".");
    for (struct dirent *entry; (entry = dir_next(listing));) {
        const char *number = str_after(entry->d_name, NAME_PREFIX);
        char *end = NULL;
        long keeper = number ? strtol(number, &end, 10) : 0;
        if (keeper <= 0 || *end != '-' || end[1 + strspn(end + 1, "0123456789abcdef")])
            continue;
        scoped_fd fd = openat(parent, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 && is_abandoned(fd, (pid_t)keeper))
            remove_if_empty(parent, entry->d_name);
    }
}

void cgroup_sweep_beside(const struct cgroup *cgroup)
{
    for (size_t i = 0; i < cgroup->dir_count; i++)
        sweep(cgroup->dirs[i].parent);
}

void cgroup_sweep(void)
{
    char membership[MEMBERSHIP_MAX];
    const struct cgroup_driver *driver = choose_driver(membership);
    for (enum cap cap = 0; driver && (int)cap < CGROUP_CAPS; cap++) {
        scoped_fd parent = driver->open_parent(membership, cap);
        sweep(parent);
    }
}
