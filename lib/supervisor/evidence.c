/* From what was seen to who is to blame. An exit code is never evidence: it only ties a report to this
 * ending. */
#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/clock.h"
#include "base/units.h"
#include "seccomp/seccomp.h"
#include "supervisor/relay.h"
#include "supervisor/supervisor.h"

enum {
    LIST_MAX = 64
};

/* How long the stages get to wind down after a program that ended just in time. */
#define WIND_DOWN (100 * MS)

static void add_once(struct strv *list, const char *text)
{
    if (list->count < LIST_MAX && !strv_has(list, text))
        strv_add(list, text);
}

static void blame_cap(struct supervisor *run, enum cap cap)
{
    if (cap == CAP_COUNT)
        return;
    struct verdict *verdict = run->verdict;
    int64_t limit = verdict->caps.limit[cap];
    if (cap == CAP_MEMORY)
        verdict_blame(verdict, FAULT_OOM, SIGKILL, "used more than %s; raise --memory",
                      size_label(limit).text);
    else if (cap == CAP_PIDS)
        verdict_blame(verdict, FAULT_KILLED, SIGKILL,
                      "ran more than %lld processes and threads; raise --pids-limit", (long long)limit);
    else if (cap == CAP_DISK)
        verdict_blame(verdict, FAULT_DISK_FULL, SIGKILL, "the volumes grew by more than %s; raise --disk",
                      size_label(limit).text);
    run->stopping = true;
}

static void take_cap(struct supervisor *run, struct report *report)
{
    if (report->a < 0 || report->a >= CAP_COUNT || report->b <= 0 || report->c < 0 ||
        report->c >= HOLDER_COUNT)
        return;
    struct caps *caps = &run->verdict->caps;
    caps->limit[report->a] = report->b;
    caps->holder[report->a] = (enum holder)report->c;
    run->disk.limit = caps->limit[CAP_DISK];
    if (run->control.sink && report->fd_count && report->a < CGROUP_CAPS)
        cgroup_observe(&run->cgroup, caps, (enum cap)report->a, fd_take(&report->fds[0]));
    watchdog_arm(&run->watchdog);
    if (report->c == HELD_BY_NONE)
        say("warning: nothing holds the %s cap, as this chain has no kern-ns", cap_name((enum cap)report->a));
}

static void take_failure(struct supervisor *run, const struct report *report)
{
    if (!report->a) {
        verdict_blame(run->verdict, FAULT_STARTUP_FAILED, 0, "%s", report->text);
        run->stopping = true;
        return;
    }
    if (run->failure.message) {
        say("%s", run->failure.message);
        free(run->failure.message);
    }
    run->failure.fault = report->kind == REPORT_FAILED ? FAULT_STARTUP_FAILED : FAULT_EXEC_FAILED;
    run->failure.exit_code = (int)report->a;
    run->failure.message = xstrdup(report->text);
}

static void take_fds(struct supervisor *run, struct report *report)
{
    int *fd = &report->fds[0];
    struct memory_stores *stores = &run->watchdog.stores;
    if (report->kind == REPORT_BOX && run->box < 0) {
        run->box = fd_take(fd);
        run->watchdog.top = run->box_pid = (pid_t)report->a;
        if (!run->verdict->image)
            run->verdict->image = xstrdup(report->text);
    } else if (report->kind == REPORT_MOUNTS && run->mounts < 0) {
        run->mounts = fd_take(fd);
    } else if (report->kind == REPORT_LISTENER && run->listener < 0) {
        run->listener = fd_take(fd);
        if (run->control.waiting)
            control_prepare(run);
    } else if (report->kind == REPORT_TMPFS && report->a) {
        stores->segments = fd_take(fd);
    } else if (report->kind == REPORT_TMPFS) {
        int *slot = array_push(stores->tmpfs, stores->tmpfs_count);
        *slot = fd_take(fd);
    } else if (report->kind == REPORT_VOLUME && run->disk.limit) {
        diskwatch_add(&run->disk, fd_take(fd), report->a, report->b);
    } else if (report->kind == REPORT_RELAY && report->fd_count == 2) {
        if (relay_start((enum relay_kind)report->a, fd_take(fd), fd_take(fd + 1)) < 0)
            take_failure(run, &(struct report){.text = last_error()});
    }
    fd_drop(fd);
    fd_drop(fd + 1);
}

void evidence_from_report(struct supervisor *run, struct report *report)
{
    switch (report->kind) {
    case REPORT_FAILED:
    case REPORT_EXEC_FAILED:
        take_failure(run, report);
        break;
    case REPORT_EXIT:
        if (run->program_status >= 0)
            break;
        run->program_status = (int)report->a & 0xffff;
        run->uncollected_cpu = MAX(run->uncollected_cpu, report->b);
        run->watchdog.most_tasks = MAX(run->watchdog.most_tasks, report->c);
        run->deadline = MAX(run->deadline, now() + WIND_DOWN);
        break;
    case REPORT_NOTE:
        add_once(&run->verdict->notes, report->text);
        break;
    case REPORT_DENIED:
        add_once(&run->verdict->egress_denied, report->text);
        break;
    case REPORT_CAP:
        take_cap(run, report);
        break;
    case REPORT_KEEPER:
        run->keeper = (pid_t)report->a;
        break;
    case REPORT_OOM:
        blame_cap(run, CAP_MEMORY);
        break;
    case REPORT_USAGE:
        run->keeper = -1;
        run->cgroup_peak = report->a;
        run->cgroup_cpu = report->b;
        run->forks_refused = report->c;
        break;
    default:
        break;
    }
    if (report->fd_count)
        take_fds(run, report);
}

void evidence_from_listener(struct supervisor *run)
{
    scoped_str call = seccomp_forbidden_call(run->listener);
    verdict_blame(run->verdict, FAULT_ESCAPE_BLOCKED, SIGSYS, "the code made %s, which the sandbox forbids",
                  call);
    run->stopping = true;
}

void evidence_from_samples(struct supervisor *run)
{
    if (now() >= run->watchdog.due)
        blame_cap(run, watchdog_sample(&run->watchdog));
    /* Until its first request, a box writes nothing, and others may fill its volumes. */
    if (run->control.waiting)
        run->disk.due = NEVER;
    if (now() >= run->disk.due && diskwatch_exceeded(&run->disk, run->box_pid, NULL, run->deadline))
        blame_cap(run, CAP_DISK);
}

void evidence_so_far(struct supervisor *run, const struct rusage *usage)
{
    if (run->cgroup.driver) {
        struct cgroup_usage used = cgroup_usage(&run->cgroup);
        run->cgroup_peak = used.peak;
        run->forks_refused = used.forks_refused;
    }
    /* The keeper's report of an OOM kill can come after the program has carried on and finished. */
    bool came_near = run->cgroup_peak < 0 || run->cgroup_peak > run->cgroup.memory_limit / 2;
    if ((came_near && cgroup_out_of_memory(&run->cgroup)) ||
        (usage->ru_maxrss && watchdog_overshot(&run->watchdog, usage)))
        blame_cap(run, CAP_MEMORY);
    else if (diskwatch_exceeded(&run->disk, run->box_pid, NULL, now() + 10 * SECOND))
        blame_cap(run, CAP_DISK);
}

static void judge_ending(struct supervisor *run, const struct rusage *children)
{
    struct verdict *verdict = run->verdict;
    /* A stage that waits can only exit with 128+N, so the report tells a signal from "exit 137". */
    int status = run->child_status;
    if (run->program_status >= 0 && WIFEXITED(status) &&
        exit_code_of(run->program_status) == WEXITSTATUS(status))
        status = run->program_status;
    if (run->control.claimed_exit >= 0 && status == run->program_status && WIFSIGNALED(status) &&
        WTERMSIG(status) == SIGKILL)
        status = run->control.claimed_exit << 8;
    int code = exit_code_of(status), signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

    if (verdict->fault == FAULT_KILLED && !run->stopping && !signal)
        strv_add_owned(&verdict->notes, xasprintf("the program handled the signal and exited with %d", code));
    if (run->failure.message && run->failure.exit_code == code &&
        verdict_blame(verdict, run->failure.fault, 0, "%s", run->failure.message))
        verdict->exit_code = code;
    else if (run->failure.message && !verdict->fault)
        say("%s", run->failure.message);
    if (watchdog_overshot(&run->watchdog, children))
        blame_cap(run, CAP_MEMORY);
    if (!verdict->fault && !run->control.waiting &&
        diskwatch_exceeded(&run->disk, 0, children, now() + 10 * SECOND))
        blame_cap(run, CAP_DISK);
    if (signal == SIGKILL)
        verdict_blame(verdict, FAULT_KILLED, SIGKILL, "ended by a SIGKILL that no limit of the box explains");
    if (!verdict->fault) {
        verdict->exit_code = code;
        verdict->signal = signal;
    }
}

void evidence_add_figures(const struct supervisor *run, struct verdict *verdict)
{
    verdict->peak_memory = run->cgroup_peak > 0 ? run->cgroup_peak : run->watchdog.peak;

    long long pids = verdict->caps.limit[CAP_PIDS];
    if (run->forks_refused > run->forks_refused_before)
        strv_add_owned(
            &verdict->notes,
            xasprintf("the cap of %lld processes and threads refused a fork; raise --pids-limit", pids));
    else if (verdict->caps.holder[CAP_PIDS] == HELD_BY_RLIMIT && pids > 1 && run->watchdog.most_tasks >= pids)
        strv_add_owned(&verdict->notes, xasprintf("the cap of %lld processes and threads was reached, so a "
                                                  "fork may have been refused; raise --pids-limit",
                                                  pids));
}

void evidence_conclude(struct supervisor *run)
{
    struct verdict *verdict = run->verdict;
    const struct rusage children = run->usage;
    verdict->duration = now() - run->started;
    judge_ending(run, &children);

    int64_t collected = (children.ru_utime.tv_sec + children.ru_stime.tv_sec) * SECOND +
                        (children.ru_utime.tv_usec + children.ru_stime.tv_usec) * 1000;
    verdict->cpu = run->cgroup_cpu > 0 ? run->cgroup_cpu : MAX(collected, run->uncollected_cpu);
    verdict->cpu = MAX(0, verdict->cpu - run->control.cpu_before);
    evidence_add_figures(run, verdict);
}
