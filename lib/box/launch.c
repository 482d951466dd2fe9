/* kern-ns clones PID 1 into new namespaces and stays outside. PID 1 builds the box, then forks the program.
 * One socket joins them: kern-ns sends the network namespace on it, PID 1 sends the program's ending on it,
 * and leaves when it hangs up. */
#include "box/launch.h"

#include <linux/close_range.h>
#include <linux/keyctl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/host_policy.h"
#include "base/privileges.h"
#include "base/procs.h"
#include "base/waiter.h"
#include "box/init.h"
#include "box/runtime_hints.h"
#include "box/streams.h"
#include "net/network.h"
#include "rootfs/rootfs.h"

struct caller {
    unsigned uid, gid;
};

/* RLIMIT_NPROC does not bind root, under whatever name. Trying is the only way to know who this is. */
static bool process_limit_binds(void)
{
    struct rlimit saved;
    if (getrlimit(RLIMIT_NPROC, &saved) < 0 ||
        setrlimit(RLIMIT_NPROC, &(struct rlimit){1, saved.rlim_max}) < 0)
        return false;
    pid_t probe = fork();
    if (probe == 0)
        _exit(0);
    bool refused = probe < 0 && errno == EAGAIN;
    if (probe > 0)
        waitpid(probe, NULL, 0);
    return setrlimit(RLIMIT_NPROC, &saved) == 0 && refused;
}

/* Inside the new user namespace, it counts only this box's tasks. */
static int limit_processes(struct box_spec *spec)
{
    struct caps *caps = &spec->caps;
    struct rlimit limit;
    if (!caps_watched(caps, CAP_PIDS) || !process_limit_binds() || getrlimit(RLIMIT_NPROC, &limit) < 0)
        return 0;
    /* With PID 1, and kern-ns if it has joined the user namespace to make the network. */
    rlim_t with_own = (rlim_t)caps->limit[CAP_PIDS] + (spec->host_network ? 1 : 2);
    limit.rlim_cur = limit.rlim_max = with_own < limit.rlim_max ? with_own : limit.rlim_max;
    if (setrlimit(RLIMIT_NPROC, &limit) < 0)
        return fail("limit the number of processes: %m");
    caps->holder[CAP_PIDS] = HELD_BY_RLIMIT;
    return caps_report(caps, CAP_PIDS, -1);
}

/* What crosses namespaces unless it is cut. */
static int cut_ties(const struct box_spec *spec)
{
    struct rlimit core;
    if (setsid() < 0 || sethostname(spec->hostname, strlen(spec->hostname)) < 0)
        return fail("start the box's session: %m");
    if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS && errno != EPERM)
        status_note("the box shares the caller's session keyring (%m); kern-seccomp keeps it out of reach");
    /* A limit of exactly 1 also keeps the kernel from piping a core to the host's crash handler. */
    if (getrlimit(RLIMIT_CORE, &core) < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){core.rlim_max > 0, core.rlim_max > 0}) < 0)
        return fail("turn off core dumps: %m");
    /* A nested one would have every capability again. The limit belongs to this user namespace. */
    if (write_small(AT_FDCWD, "/proc/sys/user/max_user_namespaces", "0") < 0)
        status_note("nested user namespaces are not capped (%m); kern-seccomp refuses them");
    /* When memory runs out, here or on the host, the kernel takes the box before the processes that watch it.
     */
    if (write_small(AT_FDCWD, "/proc/self/oom_score_adj", "1000") < 0)
        status_note("the box is not first in line for the host's OOM killer (%m)");
    return 0;
}

static int show_segments(const struct caps *caps)
{
    scoped_fd list = caps_watched(caps, CAP_MEMORY) ? open("/proc/sysvipc/shm", O_RDONLY | O_CLOEXEC) : -1;
    return list < 0
               ? 0
               : status_send((struct report){.kind = REPORT_TMPFS, .a = 1, .fds = {list}, .fd_count = 1});
}

/* Whoever lets go of the mounts last takes them apart. If that is the supervisor, it happens while the keeper
 * removes the cgroup, and not before. */
static int share_mounts(const struct caps *caps)
{
    scoped_fd mounts =
        caps->holder[CAP_MEMORY] >= HELD_BY_CGROUP1 ? open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC) : -1;
    return mounts < 0 ? 0
                      : status_send((struct report){.kind = REPORT_MOUNTS, .fds = {mounts}, .fd_count = 1});
}

/* The first steps that need capabilities are where a host's policy shows. */
static int take_namespaces(const struct box_spec *spec, const struct identity *identity, struct caller caller)
{
    if (identity_map(identity, caller.uid, caller.gid) < 0 || cut_ties(spec) < 0)
        return host_explain(errno);
    return share_mounts(&spec->caps) < 0 ? -1 : show_segments(&spec->caps);
}

/* After this, nothing in the box can trace PID 1, read its memory or take its fds. */
static int disarm(void)
{
    chain_retitle("kern-init");
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || syscall(SYS_close_range, 3, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return fail("protect PID 1: %m");
    return status_seal() < 0 ? -1 : privileges_drop();
}

static int build_box(struct box_spec *spec, struct caller caller, int link)
{
    struct identity identity;
    int image, proxy_port = spec->egress < 0 ? 0 : PROXY_PORT;
    bool is_null[3] = {0};
    mode_t mask = umask(0);
    if (rootfs_open_image(spec, &image) < 0 ||
        identity_resolve(&identity, image, spec->user ? spec->user : spec->image.config.user) < 0 ||
        take_namespaces(spec, &identity, caller) < 0 || (!spec->tty && streams_prepare(is_null) < 0) ||
        rootfs_enter(spec, image, &identity, caller.uid == 0) < 0 ||
        (spec->tty ? streams_open_terminal() : streams_finish(is_null)) < 0 ||
        (!spec->host_network && network_join(link) < 0) || limit_processes(spec) < 0 ||
        env_enter_box(spec, &identity, proxy_port) < 0 || runtime_hints_apply(&spec->caps) < 0)
        return -1;
    umask(mask);
    return disarm();
}

static _Noreturn void await_ending(pid_t init, int link, int signals)
{
    struct ending ending = {.wait_status = -1};
    struct report report = {.kind = REPORT_EXIT};
    int status = SIGKILL;
    enum wake wake = waiter_wait(init, signals, link, &status);
    if (wake != WAKE_ORPHANED && recv(link, &ending, sizeof ending, MSG_DONTWAIT) == sizeof ending &&
        ending.others_left) {
        scoped_procs left = procs_from(init);
        report.b = procs_cpu(&left);
        report.c = procs_tasks(&left) + 1;
    }
    /* PID 1 can be reaped only when every other process in the box is gone. If it was the last, this process
     * need not wait: the two leave side by side, and a subreaper above collects both. */
    if (wake != WAKE_EXITED && (ending.wait_status < 0 || ending.others_left)) {
        if (wake == WAKE_ORPHANED || ending.others_left)
            kill(init, SIGKILL);
        waitpid(init, &status, 0);
    }
    report.a = ending.wait_status >= 0 ? ending.wait_status : status;
    status_send(report);
    _exit(exit_code_of((int)report.a));
}

/* If PID 1 has failed by itself, that is why, and it has said so. */
static int give_up_on(pid_t init, int cause)
{
    int status = 0;
    kill(init, SIGKILL);
    if (waitpid(init, &status, 0) == init && WIFEXITED(status))
        _exit(WEXITSTATUS(status));
    return host_explain(cause);
}

int box_launch(struct box_spec *spec, char **command)
{
    struct caller caller = {geteuid(), getegid()};
    int link[2], pidfd = -1;
    int signals = signals_hold();
    if (signals < 0)
        return -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link) < 0)
        return fail("make a socket to PID 1: %m");
    long namespaces =
        CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
    pid_t init = (pid_t)syscall(SYS_clone, namespaces | CLONE_PIDFD | SIGCHLD, NULL, &pidfd, NULL, NULL);
    if (init < 0) {
        error_set("make the box's namespaces: %m");
        return host_explain(errno);
    }
    close(link[init != 0]);
    if (init == 0) {
        if (build_box(spec, caller, link[1]) < 0)
            return -1;
        init_start(command, link[1], signals, spec->tty);
    }
    if (status_send((struct report){
            .kind = REPORT_BOX, .a = init, .text = spec->image.config.name, .fds = {pidfd}, .fd_count = 1}) <
        0) {
        kill(init, SIGKILL);
        return -1;
    }
    if (!spec->host_network && network_provide(pidfd, link[0], spec->egress) < 0)
        return give_up_on(init, errno);
    fd_drop(&spec->egress);
    await_ending(init, link[0], signals);
}
