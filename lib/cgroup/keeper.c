#include "cgroup/keeper.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/waiter.h"
#include "cgroup/cgroup.h"

/* kern-ns and the box's PID 1. */
enum {
    BOX_OWN_TASKS = 2
};

/* A box's PID 1 is still on its way out when kern-ns has gone. Hearing of its end is quicker than polling for
 * it. */
static void await_stragglers(int signals)
{
    struct signalfd_siginfo unused;
    for (int64_t give_up = now() + 5 * MS; now() < give_up;) {
        pid_t pid = waitpid(-1, NULL, WNOHANG);
        if (pid < 0 || (pid == 0 && (wait_readable(signals, give_up - now()) <= 0 ||
                                     read(signals, &unused, sizeof unused) < 0)))
            return;
    }
}

static _Noreturn void keep(struct cgroup *cgroup, pid_t child, int signals)
{
    cgroup_sweep_beside(cgroup);
    int status = SIGKILL;
    bool out_of_memory = false;
    for (enum wake wake = WAKE_READABLE; wake == WAKE_READABLE;) {
        wake = waiter_wait(child, signals, out_of_memory ? -1 : cgroup->oom_events, &status);
        if (!out_of_memory && cgroup_out_of_memory(cgroup)) {
            out_of_memory = true;
            status_send((struct report){.kind = REPORT_OOM}); /* which has the supervisor end the whole box */
        }
    }
    await_stragglers(signals);
    if (WIFSIGNALED(status))
        status_send((struct report){.kind = REPORT_EXIT, .a = status});
    struct cgroup_usage usage = cgroup_usage(cgroup);
    if (cgroup_remove(cgroup) < 0)
        status_note("%s", last_error());
    status_send(
        (struct report){.kind = REPORT_USAGE, .a = usage.peak, .b = usage.cpu, .c = usage.forks_refused});
    _exit(exit_code_of(status));
}

/* The supervisor's watchdog takes what no cgroup holds. */
static int settle(struct caps *caps, const struct cgroup *cgroup, bool require_kernel, bool boxed)
{
    for (enum cap cap = 0; cap < CAP_COUNT; cap++) {
        if (!caps->limit[cap])
            continue;
        if (caps->holder[cap] == HELD_BY_NONE && require_kernel && cap <= CAP_PIDS)
            return fail(
                "--require-limits: the kernel cannot hold the %s cap: %s; kern doctor names the remedy",
                cap_name(cap), last_error());
        if (caps->holder[cap] == HELD_BY_NONE && (cap != CAP_DISK || boxed))
            caps->holder[cap] = HELD_BY_WATCHDOG;
        /* Opened anew: the keeper's own fd carries the lock that keeps a sweep away, which must end with it.
         */
        bool in_cgroup = caps->holder[cap] >= HELD_BY_CGROUP1;
        scoped_fd dir = in_cgroup ? openat(cgroup->by_cap[cap], ".", O_PATH | O_CLOEXEC) : -1;
        if (in_cgroup && dir < 0)
            return fail("open the new cgroup: %m");
        if (caps_report(caps, cap, dir) < 0)
            return -1;
    }
    return caps_export(caps);
}

int keeper_start(struct caps caps, bool require_kernel, bool boxed)
{
    /* A keeper outlives its supervisor for as long as it takes to remove the cgroup. */
    int death_signal = 0;
    prctl(PR_GET_PDEATHSIG, &death_signal);
    prctl(PR_SET_PDEATHSIG, 0);
    pid_t parent = getppid();
    scoped_fd signals = signals_hold();
    struct cgroup cgroup;
    if (signals < 0 || status_send((struct report){.kind = REPORT_KEEPER, .a = getpid()}) < 0 ||
        cgroup_create(&cgroup, &caps, boxed ? BOX_OWN_TASKS : 0) < 0)
        return -1;
    pid_t child = -1;
    if (cgroup.driver)
        parent = getpid();
    if (settle(&caps, &cgroup, require_kernel, boxed) < 0)
        child = -1;
    else if (!cgroup.driver)
        child = status_send((struct report){.kind = REPORT_KEEPER, .a = 0});
    else if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || (child = cgroup_fork(&cgroup)) < 0)
        error_set("start a process in the cgroup: %m");
    if (child < 0) {
        cgroup_remove(&cgroup);
        return -1;
    }
    if (child > 0)
        keep(&cgroup, child, signals);

    for (size_t i = 0; i < cgroup.dir_count; i++) {
        close(cgroup.dirs[i].fd);
        close(cgroup.dirs[i].parent);
    }
    fd_drop(&cgroup.oom_events);
    prctl(PR_SET_PDEATHSIG, cgroup.driver ? SIGKILL : death_signal);
    if (getppid() != parent)
        _exit(128 + SIGKILL);
    signals_release();
    return 0;
}
