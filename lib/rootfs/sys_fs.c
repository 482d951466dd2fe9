#include "rootfs/sys_fs.h"

#include "base/fd.h"
#include "base/mountinfo.h"
#include "rootfs/mount.h"

#define CPUS "sys/devices/system/cpu"
#define CGROUP "sys/fs/cgroup"

enum {
    PERIOD = 100000 /* in microseconds */
};

static int put(int layer, const char *path, int64_t number, const char *rest)
{
    scoped_str text = xasprintf("%lld%s\n", (long long)number, rest);
    return create_file(layer, path, 0444, text, strlen(text));
}

static int make_all(int layer, const char *const *dirs)
{
    for (; *dirs; dirs++)
        if (mkdirat(layer, *dirs, 0755) < 0)
            return -1;
    return 0;
}

/* Node takes either limit for missing unless the other is there too. */
static int put_memory(int layer, int64_t limit, bool with_v1)
{
    if (put(layer, CGROUP "/memory.max", limit, "") < 0 ||
        linkat(layer, CGROUP "/memory.max", layer, CGROUP "/memory.high", 0) < 0)
        return -1;
    return with_v1 && (mkdirat(layer, CGROUP "/memory", 0755) < 0 ||
                       linkat(layer, CGROUP "/memory.max", layer, CGROUP "/memory/memory.limit_in_bytes", 0) <
                           0 ||
                       linkat(layer, CGROUP "/memory.max", layer, CGROUP "/memory/memory.soft_limit_in_bytes",
                              0) < 0)
               ? -1
               : 0;
}

static int put_cpu(int layer, int64_t thousandths, bool with_v1)
{
    int64_t quota = thousandths * PERIOD / 1000;
    if (put(layer, CGROUP "/cpu.max", quota, " 100000") < 0)
        return -1;
    return with_v1 && (mkdirat(layer, CGROUP "/cpu", 0755) < 0 ||
                       put(layer, CGROUP "/cpu/cpu.cfs_quota_us", quota, "") < 0 ||
                       put(layer, CGROUP "/cpu/cpu.cfs_period_us", PERIOD, "") < 0)
               ? -1
               : 0;
}

int sys_lay_out(struct layer *layer, const struct caps *caps)
{
    static const char *const dirs[] = {"sys",  "sys/devices", "sys/devices/system", CPUS, "sys/fs",
                                       CGROUP, NULL};
    /* Programs choose the files by /proc/self/cgroup, which goes by the host. */
    bool with_v1 = access("/" CGROUP "/cgroup.controllers", F_OK) < 0;
    if (make_all(layer->dir, dirs) < 0 ||
        (caps->limit[CAP_MEMORY] && put_memory(layer->dir, caps->limit[CAP_MEMORY], with_v1) < 0) ||
        (caps->limit[CAP_CPU] && put_cpu(layer->dir, caps->limit[CAP_CPU], with_v1) < 0))
        return fail("make /sys in the box: %m");
    return 0;
}

int sys_mount(int root, int layer, bool needs_own_mount)
{
    /* A root with no overlay may lack the place for it, and the host may have no /sys itself. */
    if ((needs_own_mount && mount_bind(layer, "sys", root, "sys", MOUNT_READ_ONLY) < 0) ||
        mount_bind(AT_FDCWD, "/" CPUS, root, CPUS, MOUNT_READ_ONLY | MOUNT_ATTR_NOEXEC) < 0)
        return errno == ENOENT || errno == EACCES ? 0 : fail("mount /sys: %m");
    return 0;
}

/* The hierarchy of cgroup v1 that has this controller, by the text of /proc/self/cgroup. */
static int open_hierarchy(const char *own, const char *controller)
{
    scoped_str lines = xstrdup(own);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        char *names = (strsep(&line, ":"), strsep(&line, ":"));
        scoped_strv settings = {0};
        if (!names || !list_has_word(names, controller))
            continue;
        while (names)
            strv_add(&settings, strsep(&names, ","));
        return mount_new("cgroup", MOUNT_READ_ONLY | MOUNT_ATTR_NOEXEC, (const char *const *)settings.items);
    }
    return -1;
}

static bool shows_cap(int mount, const char *file, const struct caps *caps)
{
    char text[32];
    return read_small(mount, file, text, sizeof text) > 0 &&
           strtoll(text, NULL, 10) <= caps->limit[CAP_MEMORY] && *text != 'm';
}

/* A JVM wants four hierarchies in the list. Those in which the box has no cgroup of its own are the host's
 * business, so they lie out of reach beneath the one for memory. */
static int show_v1(const struct caps *caps)
{
    char own[4096];
    read_small(AT_FDCWD, "/proc/self/cgroup", own, sizeof own);
    scoped_fd memory = open_hierarchy(own, "memory");
    scoped_fd cpu = open_hierarchy(own, "cpu");
    scoped_fd cpuacct = open_hierarchy(own, "cpuacct");
    scoped_fd cpuset = open_hierarchy(own, "cpuset");
    if (cpu < 0 || cpuacct < 0 || cpuset < 0 || !shows_cap(memory, "memory.limit_in_bytes", caps))
        return 0;
    if (mount_attach(cpuset, AT_FDCWD, "/" CGROUP "/memory") < 0)
        return 0;
    return mount_attach(cpuacct, AT_FDCWD, "/" CGROUP "/memory") < 0 ||
                   mount_attach(cpu, AT_FDCWD,
                                caps->limit[CAP_CPU] ? "/" CGROUP "/cpu" : "/" CGROUP "/memory") < 0 ||
                   mount_attach(memory, AT_FDCWD, "/" CGROUP "/memory") < 0
               ? fail("mount the box's cgroup: %m")
               : 1;
}

int sys_show_cgroup(const struct caps *caps)
{
    if (caps->holder[CAP_MEMORY] == HELD_BY_CGROUP1)
        return show_v1(caps);
    scoped_fd unified = mount_new("cgroup2", MOUNT_READ_ONLY | MOUNT_ATTR_NOEXEC, NULL);
    return shows_cap(unified, "memory.max", caps) && mount_attach(unified, AT_FDCWD, "/" CGROUP) == 0;
}
