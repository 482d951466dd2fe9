/* cgroup v2: one directory, under $KERN_CGROUP, in the caller's delegated tree, or in a systemd scope. */
#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/fd.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/state.h"
#include "cgroup/cgroup.h"

static bool lists(int dir, const char *file, enum cap cap)
{
    char words[256];
    return read_small(dir, file, words, sizeof words) > 0 && list_has_word(words, cap_name(cap));
}

static bool hands_down(int dir, enum cap cap)
{
    return lists(dir, "cgroup.subtree_control", cap);
}

static int open_cgroup(const char *path)
{
    struct statfs info;
    scoped_fd fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstatfs(fd, &info) < 0)
        return fail("%m");
    if (info.f_type != CGROUP2_SUPER_MAGIC)
        return fail("not a cgroup v2 directory");
    /* Moving a process takes write access to the nearest cgroup above both ends. */
    return faccessat(fd, "cgroup.procs", W_OK, 0) < 0 ? fail("%m") : fd_take(&fd);
}

/* The kernel would refuse only the fork, and not say why. */
static int open_named(const char *named, const char *membership)
{
    scoped_fd dir = open_cgroup(named);
    scoped_str target = dir < 0 ? NULL : fd_path(dir);
    scoped_str common = target ? cgroup_own_path(membership, NULL) : NULL;
    if (!common)
        return fd_take(&dir);
    for (char *slash; !path_within(target, common) && (slash = strrchr(common, '/')) != common;)
        *slash = '\0';
    scoped_str procs = xasprintf("%s/cgroup.procs", common);
    if (access(procs, W_OK) < 0 && errno == EACCES)
        return fail("kern runs outside the delegated tree, and may not move a process into it");
    return fd_take(&dir);
}

/* The caller's own cgroup holds processes, and so cannot give its children a controller. The nearest one
 * above that does, and is the caller's to write, can. */
static int open_parent(const char *membership)
{
    if (env_value("KERN_CGROUP"))
        return open_named(env_value("KERN_CGROUP"), membership);
    scoped_str path = cgroup_own_path(membership, NULL);
    if (!path)
        return -1;
    for (;;) {
        scoped_fd dir = open_cgroup(path);
        if (dir < 0)
            return fail("no cgroup with the memory and pids controllers is delegated to this user");
        if (hands_down(dir, CAP_MEMORY) && hands_down(dir, CAP_PIDS))
            return fd_take(&dir);
        *strrchr(path, '/') = '\0';
    }
}

static int set_limit(int dir, enum cap cap, int64_t limit)
{
    if (cap == CAP_PIDS)
        return cgroup_limit_tasks(dir, limit);
    if (cap == CAP_CPU)
        return write_small(dir, "cpu.max", "%lld %lld", (long long)cgroup_cpu_quota(limit),
                           (long long)cgroup_cpu_period(limit));
    /* With swap, a job over its cap would crawl on into a timeout. */
    if (write_small(dir, "memory.swap.max", "0") < 0) {
        char swaps[512];
        /* A kernel that does not count swap cannot hold the cap on a host that has some. */
        if (errno != ENOENT ||
            (read_small(AT_FDCWD, "/proc/swaps", swaps, sizeof swaps) > 0 && strchr(swaps, '/')))
            return -1;
    }
    return write_small(dir, "memory.oom.group", "1") < 0
               ? -1
               : write_small(dir, "memory.max", "%lld", (long long)limit);
}

/* Under kern-cgroup, a cgroup beside that one or a scope would be a way out of its caps. */
static bool is_nested(const char *membership)
{
    const char *line = str_after(membership, "0::") ? membership : strstr(membership, "\n0::");
    scoped_str path = line ? xstrndup(line, 1 + strcspn(line + 1, "\n")) : NULL;
    const char *rest = path ? str_after(path_base(path), "kern-") : NULL;
    return rest && strchr(rest, '-') && !rest[strspn(rest, "0123456789abcdef-")];
}

static int open_site(struct cgroup_site *site, const char *membership, const struct caps *caps,
                     bool may_arrange)
{
    bool named = env_value("KERN_CGROUP");
    if (!named && is_nested(membership))
        return fail("this run is inside the cgroup of another");
    int parent = open_parent(membership);
    bool lacking = parent < 0 || (caps->limit[CAP_CPU] && !hands_down(parent, CAP_CPU));
    int scope = may_arrange && lacking && !named ? cgroup_scope_open() : -1;
    if (scope >= 0) {
        fd_drop(&parent);
        parent = scope;
    }
    /* Only in a cgroup that was set aside for kern: systemd owns this file everywhere else. */
    bool ours = may_arrange && parent >= 0 && (named || scope >= 0);
    for (enum cap cap = 0; (int)cap < CGROUP_CAPS; cap++) {
        site->parents[cap] = parent;
        if (ours && caps->limit[cap] && !hands_down(parent, cap))
            write_small(parent, "cgroup.subtree_control", "+%s", cap_name(cap));
    }
    return parent < 0 ? -1 : 0;
}

static int create(struct cgroup *cgroup, const struct cgroup_site *site, struct caps *caps, int own_tasks)
{
    int dir = cgroup_add_dir(cgroup, site->parents[0]);
    if (dir < 0)
        return -1;
    for (enum cap cap = 0; (int)cap < CGROUP_CAPS; cap++) {
        if (!caps->limit[cap])
            continue;
        if (set_limit(dir, cap, caps->limit[cap] + (cap == CAP_PIDS ? own_tasks : 0)) == 0) {
            cgroup->by_cap[cap] = dir;
            caps->holder[cap] = HELD_BY_CGROUP2;
        } else if (cap != CAP_CPU) {
            return fail("set the cgroup's %s cap: %s", cap_name(cap),
                        errno == ENOENT ? "the controller is not available" : strerror(errno));
        }
    }
    return 0;
}

static bool out_of_memory(struct cgroup *cgroup)
{
    /* "oom_kill" alone also counts victims of the host's own shortage. */
    int dir = cgroup->by_cap[CAP_MEMORY];
    return cgroup_number(dir, "memory.events", "oom") > 0 &&
           cgroup_number(dir, "memory.events", "oom_kill") > 0;
}

static void usage(const struct cgroup *cgroup, struct cgroup_usage *into)
{
    int64_t microseconds =
        cgroup_number(cgroup->dir_count ? cgroup->dirs[0].fd : -1, "cpu.stat", "usage_usec");
    into->cpu = microseconds < 0 ? -1 : microseconds * 1000;
    into->peak = cgroup_number(cgroup->by_cap[CAP_MEMORY], "memory.peak", NULL);
}

const struct cgroup_driver cgroup2_driver = {open_site, create, out_of_memory, usage, "cgroup.procs"};
