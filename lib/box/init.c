/* Copying this address space for a process that is about to exec costs a twentieth of a run, so PID 1 shares
 * it with the program's process until then. From the clone on, PID 1 keeps to the rules of bare.h. */
#include "box/init.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/bare.h"
#include "base/chain.h"
#include "base/cores.h"
#include "base/host_policy.h"
#include "base/privileges.h"
#include "base/procs.h"
#include "base/waiter.h"
#include "box/runtime_hints.h"
#include "seccomp/seccomp.h"

struct init {
    const struct box_spec *spec;
    struct program program;
    int gate[2], status, signals;
    pid_t child;
    bool is_pid_1, outlasts_program;
    int box_filters; /* if it is no PID 1: how many the box's processes have beyond its own */
    struct report ending;
};

static int counters = -1;

void init_keep_counters(int proc)
{
    counters = openat(proc, "self/io", O_RDONLY | O_CLOEXEC);
}

int init_counters(void)
{
    return counters;
}

void init_read_counters(struct process_usage *usage)
{
    char text[512];
    long len = counters < 0 ? -1 : bare_call(SYS_pread64, counters, text, sizeof text - 1, 0);
    if (len <= 0)
        return;
    text[len] = '\0';
    usage->bytes_passed = 0;
    usage_add_io(usage, text);
}

/* The sender of a signal from outside the box has no pid there. Under Landlock, no other can send one. */
static bool is_from_outside(const struct init *init, const struct signalfd_siginfo *info)
{
    return info->ssi_code == SI_USER && info->ssi_signo != SIGCHLD && (info->ssi_pid == 0 || !init->is_pid_1);
}

static void pass_on(pid_t program, int signal)
{
    /* A request to end goes to the whole job, as from a terminal: a shell would wait for its child first. */
    bool to_job = signal_asks_to_end(signal);
    if (to_job)
        bare_kill(-program, signal);
    if (!to_job || bare_call(SYS_getpgid, program) != program)
        bare_kill(program, signal);
}

/* The kernel marks such a process, unless the call was made by another thread than its first. With more
 * filters than the box's, it may have been one of its own. */
static bool was_killed_by_filter(const struct init *init, const siginfo_t *ended)
{
    char status[8192];
    return ended->si_code != CLD_EXITED && ended->si_status == SIGSYS &&
           proc_read(ended->si_pid, "status", status, sizeof status) > 0 &&
           strstr(status, "\nSeccomp:\t3\n") && added_filters_in(status) == init->box_filters;
}

/* As wait4 for any child, without waiting. */
static long reap_one(const struct init *init, int *status, struct rusage *usage)
{
    siginfo_t next = {.si_pid = -1};
    if (!init->is_pid_1 && waitid(P_ALL, 0, &next, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) < 0)
        return -ECHILD;
    if (next.si_pid > 0 && was_killed_by_filter(init, &next))
        report_send_bare(init->status, &(struct report){.kind = REPORT_FORBIDDEN});
    return next.si_pid ? bare_call(SYS_wait4, next.si_pid, status, WNOHANG | WUNTRACED | __WALL, usage) : 0;
}

/* Returns whether the program has ended. */
static bool reap(struct init *init)
{
    bool ended = false;
    int status = 0;
    long pid;
    for (struct rusage usage = {0}; (pid = reap_one(init, &status, &usage)) > 0;) {
        if (!WIFSTOPPED(status))
            usage_add(&init->ending.exit.usage, &usage);
        if (pid == init->child && !WIFSTOPPED(status)) {
            init->ending.exit.wait_status = status;
            ended = true;
        } else if (pid == init->child && WSTOPSIG(status) == SIGTSTP) {
            bare_kill(-pid, SIGCONT); /* Ctrl-Z, with no shell in the box to bring the job back */
        }
    }
    init->ending.exit.others_left = pid == 0;
    init_read_counters(&init->ending.exit.usage);
    if (!ended && counters >= 0)
        report_send_bare(init->status,
                         &(struct report){.kind = REPORT_REAPED, .exit.usage = init->ending.exit.usage});
    return ended;
}

/* Returns false when the supervisor is gone. */
static bool next_signal(const struct init *init, struct signalfd_siginfo *info)
{
    for (;;) {
        struct pollfd fds[] = {{init->status, 0, 0}, {init->signals, POLLIN, 0}};
        if (bare_call(SYS_ppoll, fds, COUNT(fds)) > 0 && fds[0].revents)
            return false;
        if (bare_call(SYS_read, init->signals, info, sizeof *info) == sizeof *info)
            return true;
    }
}

/* Returns the exit code. */
static int serve(struct init *init)
{
    struct signalfd_siginfo info = {0};
    do {
        if (!next_signal(init, &info))
            return 128 + SIGKILL;
        if (init->child && is_from_outside(init, &info))
            pass_on(init->child, (int)info.ssi_signo);
    } while (info.ssi_signo != SIGCHLD || !reap(init));
    report_send_bare(init->status, &init->ending);
    /* The boxes of a template's children lie within its PID namespace, and must outlast it. */
    while (init->outlasts_program && next_signal(init, &info))
        reap(init);
    /* Leaving kills the others, so wait until the supervisor has counted them. */
    while (init->ending.exit.others_left && next_signal(init, &info) && !is_from_outside(init, &info))
        continue;
    return exit_code_of(init->ending.exit.wait_status);
}

int init_pass_doors(const struct cgroup_doors *doors)
{
    for (size_t i = 0; i < doors->count; i++)
        if (write_all(doors->fds[i], "0", 1) < 0)
            return fail("join the cgroup: %m");
    return 0;
}

/* The cgroup namespace takes its root from where its maker is. */
int init_enter_cgroup(const struct cgroup_doors *doors)
{
    if (init_pass_doors(doors) < 0)
        return -1;
    if (unshare(CLONE_NEWCGROUP) < 0)
        return error_set("make the box's cgroup namespace: %m"), host_explain(errno);
    return 0;
}

static int enter_cgroup(const struct box_spec *spec)
{
    if (init_enter_cgroup(&spec->doors) < 0)
        return -1;
    if (spec->kind == BOX_TEMPLATE)
        return 0;
    if (runtime_hints_show_cgroup(spec) < 0)
        return -1;
    return (errno = (int)-privileges_drop_rest()) ? fail("drop capabilities: %m") : 0;
}

static int become_program(void *argument)
{
    const struct init *init = argument;
    close(init->gate[1]);
    if (enter_cgroup(init->spec) < 0)
        stage_fail();
    if (setpgid(0, 0) < 0 || (init->spec->settings->tty && tcsetpgrp(0, getpid()) < 0)) {
        error_set("make the program's process group: %m");
        stage_fail();
    }
    chain_enter_box(init->gate[0]);
    signals_release();
    init->program.start(init->program.context);
    return EXIT_FAILURE;
}

/* If this fails, the program's process hears why at the gate, and reports it. */
static void confine_and_open_gate(const struct init *init)
{
    const int kept[] = {init->status, init->signals, init->gate[1], counters};
    long result = privileges_drop_rest() ?: close_others_bare(kept, COUNT(kept));
    int cause = (int)-(result < 0 ? result : seccomp_confine_init());
    for (int fd = 0; fd < 3; fd++)
        bare_call(SYS_close, fd);
    bare_call(SYS_write, init->gate[1], &cause, sizeof cause);
}

/* `spec` is NULL for one that is no PID 1. */
static struct init begin(const struct box_spec *spec)
{
    struct init init = {spec,
                        .status = status_fd(),
                        .signals = signals_hold(),
                        .is_pid_1 = spec,
                        .outlasts_program = spec && spec->kind == BOX_TEMPLATE,
                        .ending = {.kind = REPORT_EXIT, .exit.from_init = true}};
    if (init.signals < 0)
        stage_fail();
    return init;
}

int init_serve_as_subreaper(pid_t program, enum box_kind kind)
{
    struct init init = begin(NULL);
    siginfo_t ended = {0};
    init.child = program;
    init.outlasts_program = kind == BOX_TEMPLATE;
    init.box_filters = kind == BOX_FORKED ? 1 : 2;
    /* Taking the signals has discarded any SIGCHLD that was waiting. */
    if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid)
        bare_kill(getpid(), SIGCHLD);
    return serve(&init);
}

void init_adopt(const struct box_spec *spec, int gate)
{
    struct init init = begin(spec);
    init.gate[1] = gate;
    confine_and_open_gate(&init);
    /* If no child comes, the supervisor hears why at the hatch, and ends the box. */
    bare_call(SYS_read, gate, &init.child, sizeof init.child);
    bare_call(SYS_close, gate);
    _exit(serve(&init));
}

void init_start(const struct box_spec *spec, struct program program)
{
    /* The child takes the rest of this stack, which then grows as it would have. */
    enum {
        KEPT_FOR_INIT = 128 << 10
    };
    char *stack = (char *)__builtin_frame_address(0) - KEPT_FOR_INIT;
    struct init init = begin(spec);
    init.program = program;
    const int shared = CLONE_MEMORY ? CLONE_MEMORY | CLONE_SIGHAND : 0;
    if (!shared)
        signals_reset();
    if (pipe2(init.gate, O_CLOEXEC) < 0 ||
        (init.child = clone(become_program, stack, shared | SIGCHLD, &init)) < 0) {
        error_set("start the program's process: %m");
        stage_fail();
    }
    send_to_another_core(init.child);
    signals_reset(); /* for the program, which is busy loading its filter */
    confine_and_open_gate(&init);
    bare_call(SYS_close, init.gate[1]);
    _exit(serve(&init));
}
