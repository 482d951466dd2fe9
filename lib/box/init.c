#include "box/init.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/fd.h"
#include "base/status.h"
#include "box/seccomp.h"
#include "box/waiter.h"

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

int init_start(int link, int signals, int has_terminal)
{
    int gate[2];
    pid_t program = pipe2(gate, O_CLOEXEC) < 0 ? -1 : fork();
    if (program < 0)
        return fail("start the program's process: %m");
    if (program == 0) {
        close(gate[1]);
        if (setpgid(0, 0) < 0 || (has_terminal && tcsetpgrp(0, getpid()) < 0))
            return fail("make the program's process group: %m");
        chain_enter_box(gate[0]);
        signals_release();
        return 0;
    }
    const int kept[] = {link, signals, gate[1], status_fd()};
    if (close_others(kept, COUNT(kept)) < 0)
        return fail("close the fds of PID 1: %m");
    if (seccomp_confine_init() < 0)
        return -1;
    for (int fd = 0; fd < 3; fd++)
        close(fd);
    close(status_fd());
    write_all(gate[1], "1", 1);
    close(gate[1]);
    serve(program, link, signals);
}
