/* An exit code is never evidence: it only ties a report to this ending. */
#include "supervisor/evidence.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/clock.h"
#include "base/units.h"
#include "seccomp/seccomp.h"
#include "spec/wording.h"
#include "supervisor/relay.h"

enum {
    LIST_MAX = 64
};

/* How long the stages get to wind down after a program that ended just in time. */
#define WIND_DOWN (100 * MS)

void evidence_add_once(struct strv *list, const char *text)
{
    if (list->count < LIST_MAX && !strv_has(list, text))
        strv_add(list, text);
}

void evidence_blame_cap(struct run *run, enum cap cap)
{
    const char *whose = run->call.lasting ? " with the rest of its sandbox" : "";
    struct verdict *verdict = run->verdict;
    int64_t limit = verdict->caps.limit[cap];
    if (cap == CAP_MEMORY)
        verdict_blame(verdict, FAULT_OOM, SIGKILL, KEY(memory), "used more than %s%s; raise %s",
                      size_label(limit).text, whose, WORD(memory));
    else if (cap == CAP_PIDS)
        verdict_blame(verdict, FAULT_KILLED, SIGKILL, KEY(pids),
                      "ran more than %lld processes and threads%s; raise %s", (long long)limit, whose,
                      WORD(pids));
    else if (cap == CAP_DISK)
        verdict_blame(verdict, FAULT_DISK_FULL, SIGKILL, KEY(disk),
                      "the volumes grew by more than %s%s raise %s", size_label(limit).text,
                      run->control.is_from_cell ? " since the sandbox opened; delete files, or" : ";",
                      WORD(disk));
    run->stopping = true;
}

static void blame_cap(struct run *run, enum cap cap)
{
    if (cap != CAP_COUNT && run->lasting)
        lasting_shed(run->lasting, cap);
    else if (cap != CAP_COUNT)
        evidence_blame_cap(run, cap);
}

static void blame_call(struct run *run, const char *call)
{
    verdict_blame(run->verdict, FAULT_ESCAPE_BLOCKED, SIGSYS, NULL,
                  "the code made %s, which the sandbox forbids", call);
    run->stopping = true;
}

static void take_cap(struct run *run, struct report *report)
{
    enum cap cap = (enum cap)report->cap.which;
    if (cap >= CAP_COUNT || report->cap.limit <= 0 || (unsigned)report->cap.holder >= HOLDER_COUNT)
        return;
    struct caps *caps = &run->verdict->caps;
    caps->limit[cap] = report->cap.limit;
    caps->holder[cap] = (enum holder)report->cap.holder;
    run->own_disk.limit = caps->limit[CAP_DISK];
    if (run->control.answers >= 0 && report->fd_count && (int)cap < CGROUP_CAPS)
        cgroup_observe(&run->cgroup, caps, cap, fd_take(&report->fds[0]));
    watchdog_arm(&run->watchdog);
    if (caps->holder[cap] == HELD_BY_NONE)
        say("warning: nothing holds the %s cap, as this chain has no kern-ns or kern-landlock",
            cap_name(cap));
}

static void take_failure(struct run *run, const struct report *report)
{
    struct error *error = xcalloc(1, sizeof *error);
    memcpy(error->setting, report->failure.setting, sizeof error->setting - 1);
    memcpy(error->text, report->text, strnlen(report->text, sizeof error->text - 1));
    if (!report->failure.exit_code) {
        verdict_blame(run->verdict, FAULT_STARTUP_FAILED, 0, error->setting, "%s", error->text);
        run->stopping = true;
        free(error);
        return;
    }
    if (run->failure.error)
        say("%s", run->failure.error->text);
    free(run->failure.error);
    run->failure.fault = report->kind == REPORT_FAILED ? FAULT_STARTUP_FAILED : FAULT_EXEC_FAILED;
    run->failure.exit_code = report->failure.exit_code;
    run->failure.error = error;
}

/* Python's multiprocessing leaves helpers that end by themselves a moment later. */
static bool is_missed(pid_t pid)
{
    char words[256] = "";
    ssize_t len = proc_read(pid, "cmdline", words, sizeof words);
    char status[4096];
    /* It has no words in the middle of an exec, nor once it is ending, when it has no memory either. */
    if (len <= 0)
        return proc_read(pid, "status", status, sizeof status) > 0 && strstr(status, "\nVmSize:");
    return !memmem(words, (size_t)len, "resource_tracker", strlen("resource_tracker")) &&
           !memmem(words, (size_t)len, "forkserver", strlen("forkserver"));
}

static void note_leftovers(struct run *run, const struct procs *left)
{
    size_t count = 0;
    for (size_t i = 1; i < left->count; i++)
        count += is_missed(left->items[i].pid);
    if (!count || !run->control.is_from_cell || run->control.soft || run->verdict->fault)
        return;
    struct buf note = {0};
    buf_printf(&note, "%zu background process%s killed as the call ended", count,
               count == 1 ? " was" : "es were");
    if (!run->broker.is_landlock)
        buf_printf(&note, "; with %s, processes outlast their call", WORD(persist));
    strv_add_owned(&run->verdict->notes, note.data);
}

static void take_call_exit(struct run *run, const struct report *report)
{
    struct call *call = &run->call;
    int status = run->program_status;
    run->is_empty = true;
    run->usage_so_far = report->exit.usage;
    call->has_left_others = report->exit.others_left;
    call->family.program = 0;
    if (!call->has_left_others)
        run->disk.top = 0;
    if (WIFSIGNALED(status) && WTERMSIG(status) == call->sent_signal)
        verdict_blame(run->verdict, FAULT_KILLED, call->sent_signal, NULL, "the caller sent it signal %d",
                      call->sent_signal);
}

static void take_exit(struct run *run, const struct report *report)
{
    if (run->program_status >= 0)
        return;
    run->program_status = report->exit.wait_status & 0xffff;
    run->deadline = MAX(run->deadline, now() + WIND_DOWN);
    if (report->exit.from_init)
        run->disk.ended = report->exit.usage;
    if (run->call.lasting)
        take_call_exit(run, report);
    if (!report->exit.from_init || !run->box_pid || run->call.lasting)
        return;
    if (report->exit.others_left) {
        diskwatch_count(&run->disk);
        scoped_procs left = procs_from(run->box_pid);
        run->uncollected_cpu = MAX(run->uncollected_cpu, procs_cpu(&left));
        run->watchdog.most_tasks = MAX(run->watchdog.most_tasks, procs_tasks(&left) + 1);
        note_leftovers(run, &left);
        pidfd_signal(run->box, SIGTERM);
    } else if (run->child_is_box) {
        /* This is enough for a verdict, though the kernel has yet to take the box apart. */
        run->is_empty = true;
        run->disk.top = 0;
        run->usage_so_far = report->exit.usage;
        run->usage_so_far.cpu += proc_own_cpu(run->box_pid);
        if (run->cgroup.driver)
            run->counted = cgroup_usage(&run->cgroup);
    }
}

static void take_fds(struct run *run, struct report *report)
{
    int *fd = &report->fds[0];
    struct memory_stores *stores = &run->watchdog.stores;
    if (report->kind == REPORT_BOX && run->box < 0) {
        run->box = fd_take(fd);
        run->watchdog.top = run->disk.top = run->box_pid = report->pid;
        if (!run->verdict->image)
            run->verdict->image = xstrdup(report->text);
        run->verdict->isolation = BY_NAMESPACES;
    } else if (report->kind == REPORT_LANDLOCK || report->kind == REPORT_WRITABLE ||
               report->kind == REPORT_PROXY) {
        broker_take_report(&run->broker, report);
        run->verdict->isolation = BY_LANDLOCK;
    } else if (report->kind == REPORT_ROOT && run->root < 0) {
        run->root = fd_take(fd);
    } else if (report->kind == REPORT_LISTENER && run->listener < 0) {
        run->listener = fd_take(fd);
        if (run->broker.is_landlock)
            seccomp_hasten(run->listener);
        run->broker.allows_setid = report->allows_setid;
        run->call.has_own_listener = true;
        if (run->control.answers >= 0 && !run->call.lasting)
            control_prepare(run);
    } else if (report->kind == REPORT_CALL && run->call.lasting && run->call.namespace < 0) {
        call_take_program(run, pidfd_pid(fd[1]), report->pid, fd_take(fd));
        control_prepare(run);
    } else if (report->kind == REPORT_PID_NAMESPACE && run->pid_namespace < 0) {
        run->pid_namespace = fd_take(fd);
    } else if (report->kind == REPORT_HATCH && run->admission.hatch < 0) {
        run->admission.hatch = fd_take(fd);
        memcpy(run->admission.namespaces, report->namespaces, sizeof report->namespaces);
    } else if (report->kind == REPORT_SEGMENTS && stores->segments < 0) {
        stores->segments = fd_take(fd);
    } else if (report->kind == REPORT_SCRATCH && run->scratch < 0) {
        run->scratch = fd_take(fd);
    } else if (report->kind == REPORT_TMPFS) {
        *array_push(stores->tmpfs, stores->tmpfs_count) = fd_take(fd);
    } else if (report->kind == REPORT_VOLUME && run->disk.watch->limit) {
        diskwatch_add(run->disk.watch, fd_take(fd), report->free_bytes);
        if (!run->control.waiting && !disk_cap_is_small(run->disk.watch->limit))
            diskwatch_begin(&run->disk, now() - run->started);
    } else if (report->kind == REPORT_MEASURE && run->measuring < 0 && !run->control.is_from_cell) {
        run->measuring = fd_take(fd);
        run->measuring_since = now();
    } else if (report->kind == REPORT_RELAY && report->fd_count == 2) {
        if (relay_start(report->relay, fd_take(fd), fd_take(fd + 1)) < 0)
            take_failure(run, &(struct report){.text = last_error()});
    }
    fd_drop(fd);
    fd_drop(fd + 1);
}

void evidence_from_report(struct run *run, struct report *report)
{
    switch (report->kind) {
    case REPORT_FAILED:
    case REPORT_EXEC_FAILED:
        take_failure(run, report);
        break;
    case REPORT_EXIT:
        take_exit(run, report);
        break;
    case REPORT_REAPED:
        run->disk.ended = report->exit.usage;
        if (run->lasting)
            run->lasting->orphan_reports++;
        break;
    case REPORT_LASTING:
        control_prepare(run);
        break;
    case REPORT_NOTE:
        evidence_add_once(&run->verdict->notes, report->text);
        break;
    case REPORT_DENIED:
        evidence_add_once(&run->verdict->egress_denied, report->text);
        break;
    case REPORT_CAP:
        take_cap(run, report);
        break;
    case REPORT_KEEPER:
        run->keeper = report->pid;
        break;
    case REPORT_OOM:
        blame_cap(run, CAP_MEMORY);
        break;
    case REPORT_FORBIDDEN:
        blame_call(run, "a syscall such as mount");
        break;
    case REPORT_USAGE:
        run->keeper = -1;
        run->counted = report->cgroup;
        break;
    default:
        break;
    }
    if (report->fd_count)
        take_fds(run, report);
}

void evidence_from_listener(struct run *run)
{
    struct seccomp_notif notice;
    const int listener = run->listener;
    const bool is_landlock = run->broker.is_landlock;
    /* Another run may have taken the call since the poll, and the ioctl would then wait for the next. */
    struct pollfd waiting = {listener, POLLIN, 0};
    if ((run->run_of_thread && (poll(&waiting, 1, 0) < 1 || !(waiting.revents & POLLIN))) ||
        !seccomp_receive(listener, &notice))
        return;
    run = run->run_of_thread ? run->run_of_thread(run->context, (pid_t)notice.pid) : run;
    if (seccomp_follows_birth(&notice.data)) {
        if (run && watchdog_hear_of_birth(&run->watchdog))
            blame_cap(run, CAP_PIDS);
        if (!run || !run->stopping)
            broker_let_through(listener, &notice);
        return;
    }
    if (!run) {
        if (is_landlock)
            broker_refuse(listener, &notice);
        return;
    }
    if (seccomp_is_native(&notice.data) && broker_answer(&run->broker, run->box_pid, listener, &notice))
        return;
    scoped_str call = seccomp_describe(&notice.data);
    blame_call(run, call);
}

void evidence_from_hatch(struct run *run)
{
    if (admission_judge(run) == 0) {
        control_prepare(run);
        return;
    }
    verdict_not_started(run->verdict);
    run->stopping = true;
}

void evidence_from_cgroup(struct run *run)
{
    if (cgroup_out_of_memory(&run->cgroup))
        blame_cap(run, CAP_MEMORY);
}

static void sample_disk(struct run *run)
{
    struct disk_writer *disk = &run->disk;
    if (run->measuring >= 0 && diskwatch_measure(disk)) {
        if (!run->control.waiting)
            diskwatch_begin(disk, 0);
        disk->time_lost += now() - run->measuring_since;
        fd_drop(&run->measuring);
    }
    if (now() >= disk->watch->due && diskwatch_due(disk) != NEVER)
        diskwatch_sample(disk->watch);
    run_excuse(run, disk->time_lost);
    disk->time_lost = 0;
    if (disk->is_blamed)
        blame_cap(run, CAP_DISK);
}

bool evidence_from_cpu_time(struct run *run, int64_t cpu)
{
    return run->cpu_timeout && cpu - run->control.cpu_before > run->cpu_timeout &&
           verdict_blame(run->verdict, FAULT_TIMEOUT, SIGKILL, KEY(cpu_timeout),
                         "used more than %s of CPU time; raise %s", duration_label(run->cpu_timeout).text,
                         WORD(cpu_timeout));
}

static void sample_cpu_time(struct run *run)
{
    scoped_procs procs = procs_of(run_family(run));
    int64_t cpu = procs_cpu(&procs) - (run->box_pid ? 0 : proc_own_cpu(getpid()));
    /* Only a cgroup has the time of processes that nobody waited for. */
    cpu = MAX(cpu, run->cgroup.driver ? cgroup_usage(&run->cgroup).cpu : 0);
    int64_t left = run->cpu_timeout - (cpu - run->control.cpu_before);
    run->cpu_due = left < 0 ? NEVER : now() + MAX(left / sysconf(_SC_NPROCESSORS_CONF), 2 * MS);
    if (evidence_from_cpu_time(run, cpu))
        run->stopping = !control_interrupt(run);
}

void evidence_from_samples(struct run *run)
{
    if (now() >= run->watchdog.due)
        blame_cap(run, watchdog_sample(&run->watchdog));
    sample_disk(run);
    if (now() >= run->cpu_due && !run->stopping)
        sample_cpu_time(run);
    if (now() >= run->queue.due) {
        scoped_procs procs = procs_of(run_family(run));
        run->queue = (struct queue_watch){NEVER, now(), procs_cpu(&procs), procs_time_queued(&procs)};
    }
}

/* A box whose own threads crowd each other out, or that its CPU cap holds back, has had all that it could
 * get. */
static bool was_kept_from_cores(const struct run *run)
{
    const struct queue_watch *before = &run->queue;
    int64_t span = now() - before->since, cap = run->verdict->caps.limit[CAP_CPU];
    int64_t allowed = span / 1000 * (cap ? MIN(cap, 1000) : 1000);
    scoped_procs procs = procs_of(run_family(run));
    return before->since && procs_cpu(&procs) - before->cpu_before < allowed / 2 &&
           procs_time_queued(&procs) - before->queued_before > span / 2;
}

/* Outside kern-cell, the program writes to the caller's own pipes. */
static bool is_output_unread(const struct run *run)
{
    struct pollfd streams[] = {{STDOUT_FILENO, POLLOUT, 0}, {STDERR_FILENO, POLLOUT, 0}};
    return !run->control.is_from_cell && poll(streams, COUNT(streams), 0) < (int)COUNT(streams);
}

void evidence_from_deadline(struct run *run)
{
    if (!run->verdict->fault)
        verdict_blame(run->verdict, FAULT_TIMEOUT, SIGKILL, KEY(timeout), "ran longer than %s%s raise %s",
                      duration_label(run->timeout).text,
                      was_kept_from_cores(run)
                          ? ", mostly waiting for a core; run it when the machine is less busy, or"
                      : is_output_unread(run) ? ", with its output unread; read that sooner, or"
                                              : ";",
                      WORD(timeout));
    run->stopping = !control_interrupt(run);
}

static const struct process_usage *usage_of(const struct run *run)
{
    return run->child_status < 0 ? &run->usage_so_far : &run->usage;
}

bool evidence_from_volumes(struct run *run)
{
    bool is_over = run->child_status >= 0 || run->is_empty;
    if ((run->verdict->fault && (is_over || !run->control.interrupts)) || run->control.waiting)
        return true;
    bool is_done = diskwatch_settle(&run->disk);
    if (run->disk.is_blamed)
        blame_cap(run, CAP_DISK);
    return is_done || run->disk.is_blamed;
}

/* The kernel's word of an OOM kill can come after the program has carried on and finished. */
static void consult_cgroup(struct run *run)
{
    if (run->call.lasting && !run->is_empty) /* once it is, call_is_over has done so */
        call_consult_cgroup(run);
    if (!run->cgroup.driver)
        return;
    if (!run->is_empty)
        run->counted = cgroup_usage(&run->cgroup);
    if (run->counted.peak < 0 || run->counted.peak > run->cgroup.memory_limit / 2)
        evidence_from_cgroup(run);
}

void evidence_so_far(struct run *run, const struct process_usage *usage)
{
    consult_cgroup(run);
    if (usage->largest_resident && watchdog_overshot(&run->watchdog, usage))
        blame_cap(run, CAP_MEMORY);
}

static int ending_status(const struct run *run)
{
    /* A stage that waits can only exit with 128+N, so the report tells a signal from "exit 137". */
    int status = run->child_status;
    if (run->is_empty || (run->program_status >= 0 && WIFEXITED(status) &&
                          exit_code_of(run->program_status) == WEXITSTATUS(status)))
        status = run->program_status;
    bool was_told_to_kill =
        run->control.claimed_exit >= 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    return was_told_to_kill && status == run->program_status ? run->control.claimed_exit << 8 : status;
}

void evidence_judge_ending(struct run *run)
{
    struct verdict *verdict = run->verdict;
    const struct error *failure = run->failure.error;
    int status = ending_status(run), code = exit_code_of(status);
    verdict->duration = now() - run->started;
    if (verdict->fault == FAULT_KILLED && !run->stopping && !WIFSIGNALED(status))
        strv_add_owned(&verdict->notes, xasprintf("the program handled the signal and exited with %d", code));
    if (run->child_is_box)
        consult_cgroup(run);
    if (failure && run->failure.exit_code == code &&
        verdict_blame(verdict, run->failure.fault, 0, failure->setting, "%s", failure->text))
        verdict->exit_code = code;
    else if (failure && !verdict->fault)
        say("%s", failure->text);
    if (watchdog_overshot(&run->watchdog, usage_of(run)))
        blame_cap(run, CAP_MEMORY);
}

void evidence_add_figures(const struct run *run, struct verdict *verdict)
{
    verdict->peak_memory = run->counted.peak > 0 ? run->counted.peak : run->watchdog.peak;
    if (run->call.lasting)
        call_add_news(run, verdict);

    long long pids = verdict->caps.limit[CAP_PIDS];
    if (run->counted.forks_refused > MAX(0, run->forks_refused_before))
        strv_add_owned(
            &verdict->notes,
            xasprintf("the cap of %lld processes and threads refused a fork; raise %s", pids, WORD(pids)));
    else if (verdict->caps.holder[CAP_PIDS] == HELD_BY_RLIMIT && pids > 1 && run->watchdog.most_tasks >= pids)
        strv_add_owned(&verdict->notes, xasprintf("the cap of %lld processes and threads was reached, so a "
                                                  "fork may have been refused; raise %s",
                                                  pids, WORD(pids)));
}

/* The kernel holds it by ticks, which run ahead of the exact time: far ahead for a process that has to share
 * its core, but not past the clock. */
static bool has_reached_rlimit(int64_t cpu, int64_t duration, int signal)
{
    struct rlimit limit;
    int64_t most_ticked = MAX(cpu + cpu / 4, MIN(2 * cpu, duration + 20 * MS));
    return getrlimit(RLIMIT_CPU, &limit) == 0 &&
           (rlim_t)(most_ticked / SECOND) >= (signal == SIGKILL ? limit.rlim_max : limit.rlim_cur);
}

void evidence_conclude(struct run *run)
{
    struct verdict *verdict = run->verdict;
    int status = ending_status(run), signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    int64_t cpu = run->counted.cpu > 0 ? run->counted.cpu : MAX(usage_of(run)->cpu, run->uncollected_cpu);
    evidence_from_cpu_time(run, cpu);
    if ((signal == SIGKILL || signal == SIGXCPU) && has_reached_rlimit(cpu, verdict->duration, signal))
        verdict_blame(
            verdict, FAULT_TIMEOUT, signal, KEY(cpu_timeout),
            "used up the CPU time of the RLIMIT_CPU that kern was started with; raise that, or use %s",
            WORD(cpu_timeout));
    if (signal == SIGKILL)
        verdict_blame(verdict, FAULT_KILLED, SIGKILL, NULL,
                      "ended by a SIGKILL that no limit of the box explains");
    if (!verdict->fault) {
        verdict->exit_code = exit_code_of(status);
        verdict->signal = signal;
    }
    if (!verdict->fault && verdict->exit_code == 128 + SIGSYS && run->broker.is_landlock &&
        prctl(PR_GET_SECCOMP))
        strv_add(&verdict->notes,
                 "inside a container, a forbidden syscall in a child or a thread ends only that "
                 "process, with SIGSYS, and kern cannot tell whether one did");
    verdict->cpu = MAX(0, cpu - run->control.cpu_before);
    evidence_add_figures(run, verdict);
}
