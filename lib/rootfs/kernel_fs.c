#include "rootfs/kernel_fs.h"

#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "base/fd.h"
#include "base/units.h"
#include "rootfs/mount.h"
#include "spec/isolation.h"

static const char *const devices[DEVICE_COUNT] = {"null", "zero", "full", "random", "urandom", "tty"};

int devices_borrow(int nodes[DEVICE_COUNT])
{
    scoped_fd dev = open("/dev", O_PATH | O_CLOEXEC);
    /* Read-only still lets the device be written. It keeps a box that is root from changing the host's node.
     */
    for (size_t i = 0; i < DEVICE_COUNT; i++)
        if (dev < 0 || (nodes[i] = mount_clone(
                            dev, devices[i], MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC)) < 0)
            return fail("borrow /dev/%s: %m", devices[i]);
    return 0;
}

int dev_mount(int root, const int nodes[DEVICE_COUNT])
{
    static const char *const links[][2] = {{"fd", "/proc/self/fd"},
                                           {"stdin", "/proc/self/fd/0"},
                                           {"stdout", "/proc/self/fd/1"},
                                           {"stderr", "/proc/self/fd/2"},
                                           {"ptmx", "pts/ptmx"}};
    scoped_fd dev = mount_new_tmpfs("755", 64 * KIB);
    if (mount_attach(dev, root, "dev") < 0)
        return fail("mount /dev: %m");
    for (size_t i = 0; i < DEVICE_COUNT; i++)
        if (mknodat(dev, devices[i], S_IFREG, 0) < 0 || mount_attach(nodes[i], dev, devices[i]) < 0)
            return fail("mount /dev/%s: %m", devices[i]);
    for (size_t i = 0; i < COUNT(links); i++)
        if (symlinkat(links[i][1], dev, links[i][0]) < 0)
            return fail("link /dev/%s: %m", links[i][0]);
    if (mkdirat(dev, "pts", 0755) < 0)
        return fail("make /dev/pts: %m");
    return fd_take(&dev);
}

int ptys_mount(int root)
{
    /* Ptys come out of one pool for the whole host. */
    scoped_fd pts = mount_new("devpts", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC,
                              (const char *[]){"ptmxmode=0666", "mode=0620", "max=256", NULL});
    return mount_attach(pts, root, "dev/pts") < 0 ? fail("mount /dev/pts: %m") : 0;
}

static int cover(int proc, const char *const *names, int empty_dir, int empty_file)
{
    for (; *names; names++) {
        struct stat info;
        bool present = fstatat(proc, *names, &info, AT_SYMLINK_NOFOLLOW) == 0;
        if (present ? mount_bind(S_ISDIR(info.st_mode) ? empty_dir : empty_file, "", proc, *names,
                                 MOUNT_READ_ONLY) < 0
                    : errno != ENOENT)
            return fail("hide /proc/%s: %m", *names);
    }
    return 0;
}

/* The kernel allows a new /proc only with those that the host's has. */
static unsigned access_time_flags(const char *path)
{
    enum {
        RELATIME = 4096 /* which musl has no name for */
    };
    struct statfs info = {.f_flags = RELATIME};
    statfs(path, &info);
    return (info.f_flags & ST_NODIRATIME ? MOUNT_ATTR_NODIRATIME : 0) |
           (info.f_flags & ST_NOATIME ? MOUNT_ATTR_NOATIME
            : info.f_flags & RELATIME ? 0
                                      : MOUNT_ATTR_STRICTATIME);
}

int proc_make(void)
{
    /* Read-only as a whole. A box that is root to file permissions could otherwise set sysctls, and even
     * chmod an entry, which every other /proc of the host would show. */
    int proc = mount_new("proc", MOUNT_READ_ONLY | MOUNT_ATTR_NOEXEC | access_time_flags("/proc"), NULL);
    if (proc < 0)
        return error_set("mount /proc: %m"), isolation_explain(errno);
    return proc;
}

int proc_mount(int proc, int root, int empty_dir, int empty_file, bool caller_is_root)
{
    static const char *const telling[] = {"keys",   "sched_debug", "latency_stats", "acpi", "scsi",
                                          "asound", NULL};
    static const char *const for_root_only[] = {"kcore",       "timer_list",   "kpageflags",
                                                "kpagecount",  "kpagecgroup",  "slabinfo",
                                                "vmallocinfo", "pagetypeinfo", NULL};
    if (mount_attach(proc, root, "proc") < 0)
        return fail("mount /proc: %m");
    if (cover(proc, telling, empty_dir, empty_file) < 0)
        return -1;
    return caller_is_root ? cover(proc, for_root_only, empty_dir, empty_file) : 0;
}
