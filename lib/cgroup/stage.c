#include "cgroup/stage.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/fd.h"
#include "base/waiter.h"
#include "cgroup/removal.h"

/* kern-ns and the box's PID 1. */
enum {
    BOX_OWN_TASKS = 2
};

static _Noreturn void keep(struct cgroup *cgroup, pid_t child, int signals)
{
    int status = SIGKILL;
    bool out_of_memory = false;
    for (enum wake wake = WAKE_READABLE; wake == WAKE_READABLE;) {
        wake = waiter_wait(child, signals, out_of_memory ? -1 : cgroup->oom_events, &status);
        if (!out_of_memory && cgroup_out_of_memory(cgroup)) {
            out_of_memory = true;
            status_send((struct report){.kind = REPORT_OOM}); /* which has the supervisor end the whole box */
        }
    }
    if (WIFSIGNALED(status))
        status_send((struct report){.kind = REPORT_EXIT, .exit.wait_status = status});
    struct cgroup_usage usage = cgroup_usage(cgroup);
    if (cgroup_remove(cgroup) < 0)
        status_note("%s", last_error());
    status_send((struct report){.kind = REPORT_USAGE, .cgroup = usage});
    _exit(exit_code_of(status));
}

static int announce(const struct caps *caps, const struct cgroup *cgroup)
{
    for (enum cap cap = 0; cap < CAP_COUNT; cap++) {
        if (!caps->limit[cap])
            continue;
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

int cgroup_stage_start(struct caps caps, bool require_kernel, bool boxed)
{
    /* A keeper outlives its supervisor for as long as it takes to remove the cgroup. */
    int death_signal = 0;
    prctl(PR_GET_PDEATHSIG, &death_signal);
    prctl(PR_SET_PDEATHSIG, 0);
    pid_t parent = getppid();
    scoped_fd signals = signals_hold();
    struct cgroup_site site;
    struct cgroup cgroup;
    if (signals < 0 || status_send((struct report){.kind = REPORT_KEEPER, .pid = getpid()}) < 0 ||
        cgroup_site_open(&site, &caps) < 0 ||
        cgroup_create(&cgroup, &site, &caps,
                      (struct cgroup_wish){boxed, boxed ? BOX_OWN_TASKS : 0, require_kernel}) < 0)
        return -1;
    pid_t child = -1;
    bool is_inside = true;
    if (cgroup.driver)
        parent = getpid();
    if (announce(&caps, &cgroup) < 0)
        child = -1;
    else if (!cgroup.driver)
        child = status_send((struct report){.kind = REPORT_KEEPER, .pid = 0});
    else if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || (child = cgroup_fork(&cgroup, 0, NULL, &is_inside)) < 0)
        error_set("start a process in the cgroup: %m");
    if (child < 0) {
        cgroup_remove(&cgroup);
        return -1;
    }
    if (child > 0) {
        cgroup_site_sweep(&site, 1);
        keep(&cgroup, child, signals);
    }
    if (!is_inside && cgroup_enter(&cgroup) < 0)
        return -1;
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
