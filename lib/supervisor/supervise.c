/* Who forks whom, in a whole chain:
 *
 *   supervisor      outside the box and its caps; a subreaper, so that nothing below can get away
 *   └ keeper        only where a cgroup is made, and outside it (keeper.c)
 *     └ kern-ns     in the cgroup, outside the namespaces (launch.c)
 *       └ PID 1     of the box (init.c)
 *         └ program
 *
 * The keeper and kern-ns end when the status socket hangs up, and PID 1 when its socket to kern-ns does. */
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/clock.h"
#include "base/host_policy.h"
#include "base/units.h"
#include "base/waiter.h"
#include "cgroup/cgroup.h"
#include "supervisor/relay.h"
#include "supervisor/supervisor.h"

/* How long a program has to act on a signal that asks it to end. */
#define GRACE (2 * SECOND)
/* How long killed processes get to go. One stuck in the kernel, on a dead network mount, may never. */
#define PATIENCE (15 * SECOND)
#define KILL_AGAIN (5 * MS)

#define CALLER_GONE "the process that started kern is gone; --outlive-caller lets a run go on"

enum {
    AT_STATUS,
    AT_CONTROL,
    AT_LISTENER,
    AT_SIGNALS,
    AT_CALLER,
    AT_BOX,
    SOURCES
};

/* The parent-death signal will not do: it fires when the thread that spawned this process ends. */
static int watch_caller(bool *gone)
{
    pid_t caller = getppid();
    int pidfd = caller > 0 ? pidfd_of(caller) : -1;
    /* An orphan's new parent is in another session, which the one that forked it is not. */
    pid_t session = getsid(0);
    *gone = caller > 0 && (getppid() != caller || (session != getpid() && getsid(caller) != session));
    return pidfd;
}

static void forward(const struct supervisor *run, const struct signalfd_siginfo *info)
{
    if (run->box >= 0)
        pidfd_signal(run->box, (int)info->ssi_signo);
    else if (run->child_status < 0 && info->ssi_code != SI_KERNEL) /* the terminal signals the whole group */
        kill(run->child, (int)info->ssi_signo);
}

/* The box has its own session, so Ctrl-Z would stop only the process that holds its deadline. */
static void suspend(const struct supervisor *run)
{
    struct procs paused = procs_pause(run->watchdog.top);
    relay_terminal(false);
    kill(getpid(), SIGSTOP);
    relay_terminal(true);
    procs_resume(&paused);
}

static bool asks_to_end(unsigned signal)
{
    struct sigaction inherited;
    if (signal == SIGHUP) /* unless under nohup */
        return sigaction(SIGHUP, NULL, &inherited) < 0 || inherited.sa_handler != SIG_IGN;
    return signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

static void take_signals(struct supervisor *run, int signals)
{
    static const char *const names[] = {
        [SIGHUP] = "SIGHUP", [SIGINT] = "SIGINT", [SIGQUIT] = "SIGQUIT", [SIGTERM] = "SIGTERM"};
    for (struct signalfd_siginfo info; read(signals, &info, sizeof info) == sizeof info;) {
        unsigned signal = info.ssi_signo;
        if (asks_to_end(signal) &&
            verdict_blame(run->verdict, FAULT_KILLED, (int)signal, "kern was sent %s", names[signal])) {
            run->verdict->interrupted = signal == SIGINT && info.ssi_code == SI_KERNEL;
            run->deadline = MIN(run->deadline, now() + GRACE);
        }
        if (asks_to_end(signal) || signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGALRM)
            forward(run, &info);
        else if (signal == SIGWINCH)
            relay_resize();
        else if (signal == SIGTSTP)
            suspend(run);
    }
}

static void take_reports(struct supervisor *run, int status)
{
    struct report report;
    char text[ERROR_MAX];
    /* Bounded, so that a flood cannot hold off the deadline. */
    for (int taken = 0; taken < 1024 && status_receive(status, &report, text); taken++)
        evidence_from_report(run, &report);
}

/* Returns whether any child is left. */
static bool reap(struct supervisor *run)
{
    int status;
    pid_t pid;
    /* Added up here: RUSAGE_CHILDREN also has what this process waited for before the run. */
    for (struct rusage usage; (pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0;) {
        timeradd(&run->usage.ru_utime, &usage.ru_utime, &run->usage.ru_utime);
        timeradd(&run->usage.ru_stime, &usage.ru_stime, &run->usage.ru_stime);
        run->usage.ru_maxrss = MAX(run->usage.ru_maxrss, usage.ru_maxrss);
        run->usage.ru_minflt += usage.ru_minflt;
        run->usage.ru_oublock += usage.ru_oublock;
        if (pid == run->child)
            run->child_status = status;
    }
    return pid == 0;
}

static void kill_all(struct supervisor *run, bool first)
{
    scoped_procs box = first && run->box_pid ? procs_from(run->box_pid) : (struct procs){0};
    /* The kernel reaps a killed namespace itself, and drops the CPU time. Stop the clock, then read it. */
    for (size_t i = 1; i < box.count; i++)
        kill(box.items[i].pid, SIGSTOP);
    int64_t cpu = procs_cpu(&box);
    run->uncollected_cpu = MAX(run->uncollected_cpu, cpu);
    if (run->box >= 0)
        pidfd_signal(run->box, SIGKILL);
    scoped_procs all = procs_from(getpid());
    for (size_t i = 1; i < all.count; i++)
        if (all.items[i].pid != run->keeper)
            kill(all.items[i].pid, SIGKILL);
}

/* The command may go on after its box, and by then another process can have the pid. */
static void forget_box(struct supervisor *run)
{
    run->box_pid = 0;
    run->watchdog.top = getpid();
    fd_drop(&run->box);
    fd_drop(&run->mounts);
}

static void watch(struct supervisor *run, struct pollfd sources[SOURCES])
{
    for (int64_t give_up = NEVER, wake = run->deadline;;) {
        struct timespec span = to_timespec(wake - now());
        sources[AT_LISTENER].fd = run->stopping ? -1 : run->listener;
        sources[AT_BOX] = (struct pollfd){run->box, POLLIN, 0};
        sources[AT_CONTROL].fd = run->stopping ? -1 : run->control.fd;
        ppoll(sources, SOURCES, &span, NULL);
        /* A command is read before the evidence that must precede it. */
        if (sources[AT_CONTROL].revents) {
            control_read(run);
            poll(&sources[AT_LISTENER], 1, 0);
        }
        if (sources[AT_BOX].revents)
            forget_box(run);
        /* Reap first: whatever a process reported before it ended is then in the queue. */
        bool any_left = reap(run);
        take_reports(run, sources[AT_STATUS].fd);
        if (sources[AT_LISTENER].revents & POLLIN)
            evidence_from_listener(run);
        else if (sources[AT_LISTENER].revents)
            fd_drop(&run->listener);
        if (sources[AT_SIGNALS].revents)
            take_signals(run, sources[AT_SIGNALS].fd);
        if (!any_left)
            return;
        if (sources[AT_CALLER].revents) {
            fd_drop(&sources[AT_CALLER].fd);
            verdict_blame(run->verdict, FAULT_KILLED, SIGKILL, CALLER_GONE);
            run->stopping = true;
        }
        control_obey(run);
        bool running = run->child_status < 0;
        if (running && !run->stopping && now() >= run->deadline) {
            verdict_blame(run->verdict, FAULT_TIMEOUT, SIGKILL, "ran longer than %s; raise --timeout",
                          duration_label(run->timeout).text);
            run->stopping = !control_interrupt(run);
        }
        if (running && !run->stopping)
            evidence_from_samples(run);
        if (running && !run->stopping) {
            wake = MIN(run->deadline, MIN(run->watchdog.due, run->disk.due));
            continue;
        }
        kill_all(run, give_up == NEVER);
        give_up = MIN(give_up, now() + PATIENCE);
        wake = now() + KILL_AGAIN;
        if (now() > give_up) {
            strv_add(&run->verdict->notes,
                     "a process is stuck in the kernel and did not end when it was killed");
            return;
        }
    }
}

/* Like any writer, kern waits for a slow reader; but not past the deadline, nor once it is told to end. */
static void drain_output(struct supervisor *run, int signals)
{
    run->deadline = MAX(run->deadline, now() + GRACE / 2);
    while (!relay_drained(50 * MS)) {
        take_signals(run, signals);
        if (now() >= run->deadline) {
            strv_add(&run->verdict->notes, "the end of the output was dropped, as nothing read it");
            verdict_blame(run->verdict, FAULT_TIMEOUT, SIGKILL,
                          "its output was still unread after %s; read it, or raise --timeout",
                          duration_label(run->timeout).text);
            break;
        }
    }
    int cause = relay_finish();
    if (cause)
        verdict_blame(run->verdict, FAULT_KILLED, SIGPIPE, "its output could not be written: %s",
                      strerror(cause));
}

/* A shell that execs kern leaves it the children that it had, such as the reader in "3> >(jq .)". They are no
 * part of the run, so this process stays with them as a stand-in, and a new one supervises. */
static int leave_own_children(int *caller, int signals)
{
    siginfo_t unused;
    if (waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) < 0)
        return 0;
    scoped_fd stand_in = pidfd_of(getpid());
    pid_t supervisor = stand_in < 0 ? -1 : fork();
    if (supervisor < 0)
        return fail("fork: %m");
    if (supervisor == 0) {
        fd_drop(caller);
        *caller = fd_take(&stand_in);
        return 0;
    }
    for (int status;;) {
        struct pollfd fds[] = {{signals, POLLIN, 0}, {*caller, POLLIN, 0}};
        struct signalfd_siginfo info = {0};
        if (poll(fds, COUNT(fds), -1) > 0 && fds[1].revents)
            _exit(128 + SIGKILL);
        if (read(signals, &info, sizeof info) > 0 && info.ssi_code == SI_USER)
            kill(supervisor, (int)info.ssi_signo);
        if (info.ssi_signo == SIGTSTP)
            kill(getpid(), SIGSTOP);
        if (waitpid(supervisor, &status, WNOHANG) == supervisor)
            _exit(exit_code_of(status));
    }
}

static int take_post(const struct supervision *how, int *caller, int *signals)
{
    bool orphaned = false;
    if (host_check_kernel() < 0)
        return -1;
    if (!how->outlive_caller && (*caller = watch_caller(&orphaned)) < 0 && !orphaned && getppid() > 0)
        return fail("watch the calling process: %m");
    if (orphaned)
        return fail(CALLER_GONE);
    if ((*signals = signals_hold()) < 0 || leave_own_children(caller, *signals) < 0)
        return -1;
    return prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ? fail("become a subreaper: %m") : 0;
}

static void become_child(pid_t supervisor, int status)
{
    if (status_adopt(status) < 0 ||
        (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 && fail("tie the run to its supervisor: %m")))
        stage_fail();
    if (getppid() != supervisor)
        _exit(128 + SIGKILL);
    signals_release();
}

bool supervise(const struct supervision *how, struct verdict *verdict)
{
    struct supervisor run = {
        .verdict = verdict,
        .timeout = how->timeout,
        .started = now(),
        .child_status = -1,
        .box = -1,
        .listener = -1,
        .mounts = -1,
        .program_status = -1,
        .watchdog = {.caps = &verdict->caps, .top = getpid(), .stores.segments = -1, .due = NEVER},
        .disk.due = NEVER,
        .control = {.fd = how->control_sink ? how->control_fd : -1,
                    .sink = how->control_sink,
                    .waiting = how->control_sink,
                    .claimed_exit = -1},
    };
    run.deadline = how->timeout && !how->control_sink ? run.started + how->timeout : NEVER;
    int ends[2];
    scoped_fd caller = -1;
    scoped_fd signals = -1;
    bool ready = take_post(how, &caller, &signals) == 0 && status_create(ends) == 0;
    pid_t self = getpid();
    if (!ready || ((run.child = fork()) < 0 && fail("fork: %m"))) {
        verdict_not_started(verdict);
        return true;
    }
    if (run.child == 0) {
        close(ends[0]);
        become_child(self, ends[1]);
        return false;
    }
    /* The child's end stays open here too. Closed with tickets unread, it would make the next receive fail.
     */
    struct pollfd sources[SOURCES] = {{ends[0], POLLIN, 0},
                                      {-1, POLLIN, 0},
                                      {-1, POLLIN, 0},
                                      {signals, POLLIN, 0},
                                      {fd_take(&caller), POLLIN, 0}};
    watch(&run, sources);
    if (run.keeper > 0 || (run.keeper == 0 && run.stopping))
        cgroup_sweep();
    drain_output(&run, signals);
    evidence_conclude(&run);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    close(ends[0]);
    close(ends[1]);
    fd_drop(&run.mounts);
    fd_drop(&sources[AT_CALLER].fd);
    return true;
}

void supervise_stage(enum ticket ticket)
{
    struct verdict verdict = {0};
    if (status_claim(ticket))
        return;
    if (supervise(&(struct supervision){0}, &verdict))
        verdict_deliver(&verdict, &VERDICT_TO_STDERR);
    status_claim(ticket);
}
