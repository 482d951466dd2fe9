#include "base/host_policy.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/utsname.h>

#include "base/apparmor.h"
#include "base/fd.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/state.h"

/* 5.14 counts RLIMIT_NPROC for each user namespace, and has cgroup.kill. mount_setattr came in 5.12. */
enum {
    OLDEST_MAJOR = 5,
    OLDEST_MINOR = 14
};

#define PREFER_INSTALLED "KERN_PREFER_INSTALLED"

int host_check_kernel(void)
{
    struct utsname host;
    if (uname(&host) < 0)
        return fail("ask for the kernel's version: %m");
    char *rest;
    long major = strtol(host.release, &rest, 10), minor = *rest ? strtol(rest + 1, NULL, 10) : 0;
    if (major < OLDEST_MAJOR || (major == OLDEST_MAJOR && minor < OLDEST_MINOR))
        return fail(
            "this is Linux %s, and kern needs %d.%d or later; upgrade the kernel, or run kern in a VM",
            host.release, OLDEST_MAJOR, OLDEST_MINOR);
    return 0;
}

static bool setting_is(const char *name, const char *value)
{
    char text[32];
    scoped_str path = xasprintf("/proc/sys/%s", name);
    return read_small(AT_FDCWD, path, text, sizeof text) > 0 && list_has_word(text, value);
}

void host_prefer_installed(char **argv)
{
    struct stat self, installed;
    if (!getenv(PREFER_INSTALLED))
        return;
    unsetenv(PREFER_INSTALLED);
    if (caller_uid() != 0 && setting_is("kernel/apparmor_restrict_unprivileged_userns", "1") &&
        access(PROFILE_FILE, F_OK) == 0 && stat("/proc/self/exe", &self) == 0 &&
        stat(INSTALLED_BINARY, &installed) == 0 && !same_file(&self, &installed))
        execv(INSTALLED_BINARY, argv);
}

/* Engines cover parts of /proc, and the kernel then refuses a fresh one, which would uncover them. */
static bool proc_is_masked(void)
{
    scoped_str table = mountinfo_read();
    struct mount_line line;
    for (char *cursor = table; mountinfo_next(&cursor, &line);)
        if (str_after(line.point, "/proc/") && !path_within(line.point, "/proc/sys/fs/binfmt_misc"))
            return true;
    return false;
}

int host_explain(int cause)
{
    if (cause != EPERM && cause != EACCES && cause != ENOSPC && cause != ENOSYS && cause != EINVAL)
        return -1;
    bool denied = cause == EPERM || cause == EACCES;
    scoped_str error = xstrdup(last_error());
    if (access("/proc/self/ns/user", F_OK) < 0)
        return fail("%s; this kernel has no user namespaces, or /proc is not mounted; use one built with "
                    "CONFIG_USER_NS",
                    error);
    if (cause == ENOSPC && setting_is("user/max_user_namespaces", "0"))
        return fail("%s; user namespaces are off on this host; turn them on with: sudo sysctl -w "
                    "user.max_user_namespaces=15000",
                    error);
    if (cause == ENOSPC)
        return fail("%s; this user has as many namespaces as the host allows; see sysctl user", error);
    if (denied && setting_is("kernel/unprivileged_userns_clone", "0"))
        return fail("%s; user namespaces are restricted to root on this host; allow them with: sudo sysctl "
                    "-w kernel.unprivileged_userns_clone=1",
                    error);
    /* A container sees its host's setting, but a profile installed in it would change nothing. */
    bool contained = proc_is_masked();
    if (denied && !contained && setting_is("kernel/apparmor_restrict_unprivileged_userns", "1")) {
        scoped_str command = apparmor_command();
        return fail("%s; AppArmor lets only a program with a profile use user namespaces; install kern with "
                    "one, then run " INSTALLED_BINARY ": %s",
                    error, command);
    }
    if (cause != EINVAL && (contained || prctl(PR_GET_SECCOMP) > 0))
        return fail("%s; kern is inside an unprivileged container or another sandbox; start that with "
                    "--security-opt seccomp=unconfined "
                    "--security-opt apparmor=unconfined --security-opt systempaths=unconfined, or run kern "
                    "on the host",
                    error);
    return fail("%s%s", error, denied ? "; a chroot or a security module can forbid this" : "");
}
