/* Who forks whom. This process is outside the box and its caps, and a subreaper, so that nothing gets away.
 *
 *   kern run                          a chain of stages
 *   supervisor                        supervisor
 *   ├ keeper (cgroup/keeper.c)        └ kern-cgroup   only where a cgroup is made, and outside it
 *   └ PID 1 (box/init.c)                └ kern-ns     in the cgroup, outside the namespaces
 *     └ program                           └ PID 1
 *                                           └ program
 *
 * Each of the others ends when the status socket hangs up, or the supervisor's pidfd says that it is gone. */
#include "supervisor/supervise.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/clock.h"
#include "base/host_policy.h"
#include "base/units.h"
#include "base/waiter.h"
#include "cgroup/keeper.h"
#include "cgroup/removal.h"
#include "spec/wording.h"
#include "supervisor/evidence.h"
#include "supervisor/relay.h"
#include "supervisor/strays.h"
#include "supervisor/verdict_sink.h"

#define KILL_AGAIN (5 * MS)

#define CALLER_GONE "the process that started kern is gone; --outlive-caller lets a run go on"

enum {
    AT_SIGNALS = RUN_FDS,
    AT_CALLER,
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

static void forward(const struct run *run, const struct signalfd_siginfo *info)
{
    if (run->box >= 0)
        pidfd_signal(run->box, (int)info->ssi_signo);
    else if (run->child_status < 0 && info->ssi_code != SI_KERNEL) /* the terminal signals the whole group */
        kill(run->child, (int)info->ssi_signo);
}

/* The box has its own session, so Ctrl-Z would stop only the process that holds its deadline. */
static void suspend(const struct run *run)
{
    struct procs paused = procs_pause(run_family(run));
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
    return signal_asks_to_end((int)signal);
}

static void take_signals(struct run *run, int signals)
{
    for (struct signalfd_siginfo info; read(signals, &info, sizeof info) == sizeof info;) {
        unsigned signal = info.ssi_signo;
        if (asks_to_end(signal) && verdict_blame(run->verdict, FAULT_KILLED, (int)signal, NULL, "%s",
                                                 signalled_message((int)signal))) {
            run->verdict->interrupted = signal == SIGINT && info.ssi_code == SI_KERNEL;
            run->deadline = MIN(run->deadline, now() + SIGNAL_GRACE);
        }
        if (asks_to_end(signal) || signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGALRM)
            forward(run, &info);
        else if (signal == SIGWINCH)
            relay_resize();
        else if (signal == SIGTSTP)
            suspend(run);
    }
}

static void kill_all(struct run *run)
{
    run_kill_box(run);
    if (run->broker.is_landlock)
        strays_kill(NULL, NULL);
    scoped_procs all = procs_from(getpid());
    for (size_t i = 1; i < all.count; i++)
        if (all.items[i].pid != run->keeper)
            kill(all.items[i].pid, SIGKILL);
}

/* PID 1 takes long to exit, as its mounts go with it. A cgroup that it is not in can go meanwhile. */
static void remove_cgroup_early(struct run *run)
{
    if (!run->is_empty || !run->cgroup.driver || run->init_is_in_cgroup)
        return;
    evidence_so_far(run, &(struct process_usage){0});
    run->cgroup.driver = NULL;
    if (cgroup_try_remove(&run->cgroup)) {
        keeper_dismiss(run->keeper);
        run->keeper = 0;
    }
}

static void watch(struct run *run, const struct supervision *how, int signals, int caller)
{
    for (int64_t give_up = NEVER;;) {
        struct pollfd fds[SOURCES] = {[AT_SIGNALS] = {signals, POLLIN, 0}, [AT_CALLER] = {caller, POLLIN, 0}};
        int64_t wake = run_watch(run, fds);
        struct timespec span = to_timespec(give_up == NEVER ? wake - now() : KILL_AGAIN);
        ppoll(fds, SOURCES, &span, NULL);
        /* A SIGCHLD is read before the reaping, so that none is missed. */
        if (fds[AT_SIGNALS].revents)
            take_signals(run, signals);
        bool may_have_ended = fds[AT_SIGNALS].revents || fds[RUN_BOX].revents || give_up != NEVER;
        bool any_left = !may_have_ended || run_reap(run, -1);
        run_advance(run, fds, may_have_ended);
        if (!any_left)
            return;
        remove_cgroup_early(run);
        if (fds[AT_CALLER].revents) {
            caller = -1;
            verdict_blame(run->verdict, FAULT_KILLED, SIGKILL, NULL, CALLER_GONE);
            run->stopping = true;
        }
        if (run->child_status < 0 && !run->stopping)
            continue;
        if (give_up == NEVER && !run->stopping && how->finish_helpers)
            how->finish_helpers(how->context);
        kill_all(run);
        give_up = MIN(give_up, now() + RUN_PATIENCE);
        if (now() > give_up) {
            strv_add(&run->verdict->notes, RUN_STUCK_NOTE);
            return;
        }
    }
}

/* Like any writer, kern waits for a slow reader; but not past the deadline, nor once it is told to end. */
static void drain_output(struct run *run, int signals)
{
    run->deadline = MAX(run->deadline, now() + SIGNAL_GRACE / 2);
    while (!relay_drained(50 * MS)) {
        take_signals(run, signals);
        if (now() >= run->deadline) {
            strv_add(&run->verdict->notes, "the end of the output was dropped, as nothing read it");
            verdict_blame(run->verdict, FAULT_TIMEOUT, SIGKILL, KEY(timeout),
                          "its output was still unread after %s; read it, or raise --timeout",
                          duration_label(run->timeout).text);
            break;
        }
    }
    int cause = relay_finish();
    if (cause)
        verdict_blame(run->verdict, FAULT_KILLED, SIGPIPE, NULL, "its output could not be written: %s",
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

static pid_t fork_box(struct run *run, const struct supervision *how, struct cgroup_site *site)
{
    if (cgroup_site_open(site, &run->verdict->caps) < 0 || (run->keeper = keeper_start(site)) < 0)
        return -1;
    pid_t init =
        run_fork_box(run, site, (struct box_start){how->namespaces, how->require_limits, .kind = BOX_PLAIN});
    if (init > 0)
        cgroup_site_sweep(site, run->cgroup.driver != NULL);
    return init;
}

static void clean_up(struct run *run, const struct supervision *how)
{
    if (!how->is_box) {
        /* A chain's keeper that has not said that it is done was killed, perhaps before it could say
         * anything. */
        if (run->keeper > 0 || (run->keeper == 0 && run->stopping))
            cgroup_sweep();
        return;
    }
    if (cgroup_remove(&run->cgroup) < 0)
        strv_add(&run->verdict->notes, last_error());
    keeper_dismiss(run->keeper);
}

bool supervise(const struct supervision *how, struct verdict *verdict)
{
    struct run run;
    struct cgroup_site site;
    scoped_fd caller = -1;
    scoped_fd signals = -1;
    run_init(&run, verdict, how->limits, how->is_controlled ? how->control_fd : -1,
             how->is_controlled ? how->answers_fd : -1);
    bool ready = take_post(how, &caller, &signals) == 0 &&
                 (!how->start_helpers || how->start_helpers(how->context) == 0);
    pid_t child = !ready ? -1 : how->is_box ? fork_box(&run, how, &site) : run_fork_chain(&run);
    if (child == 0)
        return false;
    if (child < 0) {
        verdict_not_started(verdict);
        keeper_dismiss(run.keeper);
        return true;
    }
    watch(&run, how, signals, caller);
    evidence_judge_ending(&run);
    clean_up(&run, how);
    while (!evidence_from_volumes(&run))
        continue;
    drain_output(&run, signals);
    evidence_conclude(&run);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    run_free(&run);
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
