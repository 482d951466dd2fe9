#include "mcp/child.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/fd.h"
#include "base/procs.h"

static _Noreturn void become(char **argv, int dir, const int streams[3])
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    for (int fd = 0; fd < 3; fd++)
        if (dup2(streams[fd], fd) < 0)
            _exit(1);
    if ((dir >= 0 && fchdir(dir) < 0) || close_others(NULL, 0) < 0)
        _exit(1);
    chain_retitle(argv[0]);
    hand_over(argv);
}

int child_start(struct child *child, char **argv, int dir, const int streams[3])
{
    pid_t pid = fork();
    if (pid == 0)
        become(argv, dir, streams);
    int pidfd = pid < 0 ? -1 : pidfd_of(pid);
    if (pidfd >= 0) {
        *child = (struct child){pid, pidfd};
        return 0;
    }
    error_set("start %s: %m", argv[0]);
    if (pid > 0 && kill(pid, SIGKILL) == 0)
        waitpid(pid, NULL, 0);
    return -1;
}

int child_finish(struct child *child, int64_t patience)
{
    int status = 0;
    if (!child->pid)
        return 0;
    if (wait_readable(child->pidfd, patience) <= 0 && kill(child->pid, SIGTERM) == 0 &&
        wait_readable(child->pidfd, patience) <= 0)
        kill(child->pid, SIGKILL);
    waitpid(child->pid, &status, 0);
    close(child->pidfd);
    *child = (struct child){0};
    return exit_code_of(status);
}
