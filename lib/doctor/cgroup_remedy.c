#include "doctor/cgroup_remedy.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "base/fd.h"
#include "base/mountinfo.h"
#include "base/state.h"
#include "cgroup/cgroup.h"

#define TOP "/sys/fs/cgroup"

static char *systemd_remedy(void)
{
    scoped_str manager = xasprintf("/run/user/%u/systemd", geteuid());
    scoped_str bus = cgroup_scope_bus();
    if (geteuid() != 0 && access(manager, F_OK) < 0)
        return xasprintf("start this user's systemd with: sudo loginctl enable-linger %u", geteuid());
    if (!bus || geteuid() == 0)
        return xasprintf("give systemd a bus: install %s, and log in again",
                         geteuid() ? "dbus-user-session" : "dbus");
    return xstrdup(
        "have systemd delegate the controllers, then reboot: sudo sh -c 'mkdir -p "
        "/etc/systemd/system/user@.service.d && printf \"[Service]\\nDelegate=cpu memory pids\\n\" "
        ">/etc/systemd/system/user@.service.d/delegate.conf'");
}

char *cgroup_remedy(void)
{
    const char *named = env_value("KERN_CGROUP");
    struct statfs mount;
    char controllers[256];
    if (str_is(named, "none"))
        return xstrdup("unset KERN_CGROUP");
    if (named)
        return xasprintf("add +cpu to cgroup.subtree_control in each cgroup above %s", named);
    if (statfs(TOP, &mount) < 0 || (mount.f_type != CGROUP2_SUPER_MAGIC && mount.f_type != TMPFS_MAGIC))
        return xstrdup("mount cgroup v2 with: sudo mount -t cgroup2 none " TOP);
    /* Under v1 the top is read-only on a host too. */
    bool is_v1 = mount.f_type != CGROUP2_SUPER_MAGIC;
    if ((!is_v1 || statfs(TOP "/memory", &mount) == 0) && mount.f_flags & ST_RDONLY)
        return xstrdup(
            "this container's cgroup is read-only; cap the container itself, or run kern on the host");
    if (is_v1)
        return xstrdup("this host has cgroup v1, which is for root alone; boot it with "
                       "systemd.unified_cgroup_hierarchy=1");
    if (read_small(AT_FDCWD, TOP "/cgroup.controllers", controllers, sizeof controllers) <= 0 ||
        !list_has_word(controllers, "memory"))
        return xstrdup("the kernel's memory controller is off; boot with cgroup_enable=memory");
    if (access("/run/systemd/system", F_OK) == 0)
        return systemd_remedy();
    return xasprintf("delegate a cgroup and move this shell into it: sudo sh -c 'cd " TOP
                     " && echo +cpu +memory +pids >cgroup.subtree_control && mkdir -p user-%1$u/shell && "
                     "chown -R %1$u user-%1$u && echo $1 >user-%1$u/shell/cgroup.procs' sh $$ && "
                     "export KERN_CGROUP=" TOP "/user-%1$u",
                     geteuid());
}
