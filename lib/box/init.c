#include "box/init.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/fd.h"
#include "base/status.h"
#include "base/waiter.h"
#include "seccomp/seccomp.h"

/* Only what comes from outside the box, where the sender has no pid. */
static void pass_on(pid_t program, const struct signalfd_siginfo *info)
{
    int signal = (int)info->ssi_signo;
    if (info->ssi_code != SI_USER || info->ssi_pid != 0)
        return;
    /* A request to end goes to the whole job, as from a terminal: a shell would wait for its child first. */
    bool to_job = signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
    if (to_job)
        kill(-program, signal);
    if (!to_job || getpgid(program) != program)
        kill(program, signal);
}

static void reap(pid_t program, int link)
{
    struct ending ending = {.wait_status = -1};
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
        if (pid == program && !WIFSTOPPED(status))
            ending.wait_status = status;
        else if (pid == program && WSTOPSIG(status) == SIGTSTP)
            kill(-program, SIGCONT); /* Ctrl-Z, with no shell in the box to bring the job back */
    }
    if (ending.wait_status < 0)
        return;
    ending.others_left = pid == 0;
    write_all(link, &ending, sizeof ending);
    /* Leaving kills the others, so wait until kern-ns has counted them. */
    if (ending.others_left)
        wait_readable(link, INT64_MAX);
    _exit(0);
}

static _Noreturn void serve(pid_t program, int link, int signals)
{
    for (;;) {
        struct pollfd fds[] = {{link, POLLIN, 0}, {signals, POLLIN, 0}};
        struct signalfd_siginfo info;
        if (ppoll(fds, COUNT(fds), NULL, NULL) > 0 && fds[0].revents)
            _exit(1);
        if (read(signals, &info, sizeof info) != sizeof info)
            continue;
        if (info.ssi_signo == SIGCHLD)
            reap(program, link);
        else
            pass_on(program, &info);
    }
}

struct start {
    char **command;
    bool has_terminal;
    int gate[2];
};

static int become_program(void *argument)
{
    const struct start *start = argument;
    close(start->gate[1]);
    if (setpgid(0, 0) < 0 || (start->has_terminal && tcsetpgrp(0, getpid()) < 0)) {
        error_set("make the program's process group: %m");
        stage_fail();
    }
    chain_enter_box(start->gate[0]);
    signals_release();
    hand_over(start->command);
}

/* Copying this address space for a process that is about to exec costs a twentieth of a run, so the two share
 * it until then. From here on PID 1 makes system calls and nothing else: the heap is the child's. */
static pid_t start_program(struct start *start)
{
    /* The child takes the rest of this stack, which then grows as it would have. */
    enum {
        KEPT_FOR_INIT = 128 << 10
    };
    char *stack = (char *)__builtin_frame_address(0) - KEPT_FOR_INIT;
    return pipe2(start->gate, O_CLOEXEC) < 0 ? -1 : clone(become_program, stack, CLONE_VM | SIGCHLD, start);
}

void init_start(char **command, int link, int signals, bool has_terminal)
{
    struct start start = {command, has_terminal, {-1, -1}};
    int status = status_fd();
    pid_t program = start_program(&start);
    const int kept[] = {link, signals, start.gate[1], status};
    if (program < 0 || close_others(kept, COUNT(kept)) < 0) {
        error_set("start the program's process: %m");
        stage_fail();
    }
    if (seccomp_confine_init() < 0)
        stage_fail();
    for (int fd = 0; fd < 3; fd++)
        close(fd);
    close(status);
    write_all(start.gate[1], "1", 1);
    close(start.gate[1]);
    serve(program, link, signals);
}
