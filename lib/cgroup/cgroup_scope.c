/* An ssh login's cgroup belongs to root, but the user's systemd can move a process into a scope that it
 * delegates. This makes the request that "systemd-run --user --scope" makes, through busctl and on this
 * process's behalf: after an exec of systemd-run, a refusal could no longer fall back to the watchdog.
 * A scope is also the way to the cpu controller, which systemd turns on only for units that ask for it. */
#include <spawn.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/state.h"
#include "cgroup/cgroup.h"

static int request_scope(const char *bus, char *unit)
{
    scoped_str address = xasprintf("DBUS_SESSION_BUS_ADDRESS=unix:path=%s", bus);
    scoped_str pid = xasprintf("%d", getpid());
    /* clang-format off */
    char *argv[] = {"busctl", "--user", "--timeout=5", "call",
        "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
        "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", "3",
        "PIDs", "au", "1", pid,
        "Delegate", "b", "true",
        "CollectMode", "s", "inactive-or-failed",
        "0", NULL};
    /* clang-format on */
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    for (int fd = 0; fd < 3; fd++)
        posix_spawn_file_actions_addopen(&quiet, fd, "/dev/null", O_RDWR, 0);
    pid_t child;
    int status = -1;
    if (posix_spawnp(&child, argv[0], &quiet, NULL, argv, (char *[]){address, NULL}) == 0)
        waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&quiet);
    return status == 0 ? 0 : -1;
}

/* The reply only says that the job is queued. */
static char *await_move(const char *unit)
{
    for (int64_t give_up = now() + 5 * SECOND; now() < give_up; nap(MS / 2)) {
        char membership[4096];
        read_small(AT_FDCWD, "/proc/self/cgroup", membership, sizeof membership);
        if (strstr(membership, unit))
            return cgroup_own_path(membership, NULL);
    }
    return NULL;
}

static char *own_socket(const char *dir, const char *name)
{
    struct stat info;
    scoped_str path = dir ? xasprintf("%s/%s", dir, name) : NULL;
    return path && stat(path, &info) == 0 && S_ISSOCK(info.st_mode) && info.st_uid == geteuid()
               ? str_take(&path)
               : NULL;
}

char *cgroup_scope_bus(void)
{
    if (access("/run/systemd/system", F_OK) < 0)
        return NULL;
    char *bus = geteuid() == 0 ? own_socket("/run/dbus", "system_bus_socket") : NULL;
    if (!bus)
        bus = own_socket(env_value("XDG_RUNTIME_DIR"), "bus");
    /* After su, the variable is unset or still names the first user's directory. */
    scoped_str usual = xasprintf("/run/user/%u", geteuid());
    return bus ? bus : own_socket(usual, "bus");
}

int cgroup_scope_open(void)
{
    scoped_str bus = cgroup_scope_bus();
    if (!bus)
        return fail("no cgroup is delegated to this user, and no systemd user manager runs");
    scoped_str unit = xasprintf("kern-%d-%llx.scope", getpid(), (long long)now());
    scoped_str path = request_scope(bus, unit) == 0 ? await_move(unit) : NULL;
    if (!path)
        return fail("no cgroup is delegated to this user, and systemd gave no scope");
    /* Only a cgroup with no process of its own can hand controllers down. */
    scoped_fd scope = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (scope < 0 || mkdirat(scope, "supervisor", 0755) < 0 ||
        write_small(scope, "supervisor/cgroup.procs", "0") < 0)
        return fail("prepare the scope %s: %m", path);
    return fd_take(&scope);
}
