#include "base/waiter.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/bare.h"
#include "base/fd.h"
#include "base/status.h"

int signals_hold(void)
{
    sigset_t all;
    sigfillset(&all);
    /* A caller that ignores SIGCHLD passes that on, and exit statuses would vanish. */
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || sigprocmask(SIG_SETMASK, &all, NULL) < 0)
        return fail("block signals: %m");
    int fd = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? fail("open a signalfd: %m") : fd;
}

void signals_release(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

void signals_reset(void)
{
    /* The C library will not touch the two that it keeps for itself, though its posix_spawn leaves them
     * ignored. */
    static const unsigned long default_action[4];
    for (int number = 1; number < NSIG; number++)
        if (number != SIGCHLD)
            bare_call(SYS_rt_sigaction, number, default_action, NULL, NSIG / 8);
}

enum wake waiter_wait(pid_t child, int signals, int also, int *wait_status)
{
    for (;;) {
        struct pollfd fds[] = {{also, POLLIN, 0}, {status_fd(), 0, 0}, {signals, POLLIN, 0}};
        poll(fds, COUNT(fds), -1);
        if (fds[0].revents)
            return WAKE_READABLE;
        if (fds[1].revents)
            return WAKE_ORPHANED;
        struct signalfd_siginfo info;
        if (read(signals, &info, sizeof info) != sizeof info)
            continue;
        if (info.ssi_signo != SIGCHLD && info.ssi_code == SI_USER && (pid_t)info.ssi_pid == getppid())
            kill(child, (int)info.ssi_signo);
        int status;
        for (pid_t pid; info.ssi_signo == SIGCHLD && (pid = waitpid(-1, &status, WNOHANG)) > 0;)
            if (pid == child) {
                *wait_status = status;
                return WAKE_EXITED;
            }
    }
}
