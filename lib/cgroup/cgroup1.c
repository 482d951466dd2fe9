/* cgroup v1: a directory beneath the caller's own, in each controller that is needed. */
#include <sys/eventfd.h>

#include "base/fd.h"
#include "base/units.h"
#include "cgroup/cgroup.h"

static int open_parent(const char *membership, enum cap cap)
{
    scoped_str path = cgroup_own_path(membership, cap_name(cap));
    if (!path)
        return -1;
    int fd = access(path, W_OK) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? fail("make a cgroup in %s: %m", path) : fd;
}

static int open_site(struct cgroup_site *site, const char *membership, const struct caps *caps,
                     bool may_arrange)
{
    (void)may_arrange;
    struct stat found[CGROUP_CAPS] = {0};
    int result = -1;
    for (enum cap cap = 0; (int)cap < CGROUP_CAPS; cap++) {
        scoped_fd parent = caps->limit[cap] ? open_parent(membership, cap) : -1;
        if (parent < 0 || fstat(parent, &found[cap]) < 0)
            continue;
        /* Controllers can share a hierarchy. */
        enum cap same = 0;
        while (!same_file(&found[same], &found[cap]))
            same++;
        site->parents[cap] = same == cap ? fd_take(&parent) : site->parents[same];
        result = 0;
    }
    return result;
}

static int limit_memory(struct cgroup *cgroup, int dir, long long bytes)
{
    if (write_small(dir, "memory.limit_in_bytes", "%lld", bytes) < 0)
        return -1;
    /* With swap, a job over its cap would crawl on into a timeout. Where swap is not counted, forbid it. */
    if (write_small(dir, "memory.memsw.limit_in_bytes", "%lld", bytes) < 0 &&
        (errno != ENOENT || write_small(dir, "memory.swappiness", "0") < 0))
        return -1;
    scoped_fd control = openat(dir, "memory.oom_control", O_RDONLY | O_CLOEXEC);
    cgroup->oom_events = control < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return cgroup->oom_events < 0
               ? -1
               : write_small(dir, "cgroup.event_control", "%d %d", cgroup->oom_events, control);
}

static int limit_cpu(int dir, int64_t thousandths)
{
    if (write_small(dir, "cpu.cfs_period_us", "%lld", (long long)cgroup_cpu_period(thousandths)) < 0)
        return -1;
    return write_small(dir, "cpu.cfs_quota_us", "%lld", (long long)cgroup_cpu_quota(thousandths));
}

static int create(struct cgroup *cgroup, const struct cgroup_site *site, struct caps *caps, int own_tasks)
{
    bool any = false;
    for (enum cap cap = 0; (int)cap < CGROUP_CAPS; cap++) {
        int64_t limit = caps->limit[cap];
        int dir = site->parents[cap] < 0 ? -1 : cgroup_add_dir(cgroup, site->parents[cap]);
        if (dir < 0)
            continue;
        int result = cap == CAP_MEMORY ? limit_memory(cgroup, dir, limit)
                     : cap == CAP_PIDS ? cgroup_limit_tasks(dir, limit + own_tasks)
                                       : limit_cpu(dir, limit);
        if (result < 0) {
            error_set("set the cgroup's %s cap: %m", cap_name(cap));
            continue;
        }
        cgroup->by_cap[cap] = dir;
        caps->holder[cap] = HELD_BY_CGROUP1;
        any = true;
    }
    if (cgroup->by_cap[CAP_MEMORY] < 0)
        fd_drop(&cgroup->oom_events);
    return any ? 0 : -1;
}

static int64_t peak(const struct cgroup *cgroup)
{
    return cgroup_number(cgroup->by_cap[CAP_MEMORY], "memory.max_usage_in_bytes", NULL);
}

static bool out_of_memory(struct cgroup *cgroup)
{
    /* The event also fires when a cgroup further up runs out. Then this one has not come near its own cap. */
    eventfd_t events;
    bool struck = cgroup->oom_events >= 0
                      ? eventfd_read(cgroup->oom_events, &events) == 0
                      : cgroup_number(cgroup->by_cap[CAP_MEMORY], "memory.oom_control", "oom_kill") > 0;
    return struck && peak(cgroup) > cgroup->memory_limit - 4 * MIB;
}

static void usage(const struct cgroup *cgroup, struct cgroup_usage *into)
{
    into->peak = peak(cgroup);
}

/* A thread that moves itself, as "0" in "tasks", skips the global lock that cgroup.procs takes, whose wait
 * for an RCU grace period lasts longer than the rest of a run. */
const struct cgroup_driver cgroup1_driver = {open_site, create, out_of_memory, usage, "tasks"};
