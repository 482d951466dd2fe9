#include "base/spawn.h"

#include <limits.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/chain.h"
#include "base/fd.h"
#include "base/waiter.h"

/* Programs that use select(2), or that close every possible fd, count on the limit that the caller had. */
static struct rlimit callers_fd_limit;

int64_t fd_limit_raise(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur == limit.rlim_max ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) < 0)
        return (int64_t)MIN(limit.rlim_cur, INT_MAX);
    callers_fd_limit = limit;
    return (int64_t)MIN(limit.rlim_max, INT_MAX);
}

int spawn_arrange_fds(const struct spawn *how)
{
    for (int fd = 0, null = -1; fd < 3; fd++) {
        if (how->stdio[fd] == SPAWN_NULL && null < 0)
            null = open("/dev/null", O_RDWR);
        if (dup2(how->stdio[fd] == SPAWN_NULL ? null : how->stdio[fd], fd) < 0)
            return -1;
    }
    if (close_others(how->kept, COUNT(how->kept)) < 0)
        return -1;
    return callers_fd_limit.rlim_max ? setrlimit(RLIMIT_NOFILE, &callers_fd_limit) : 0;
}

pid_t spawn(const struct spawn *how)
{
    /* A caller that ignores SIGCHLD passes that on, and the exit code would vanish. */
    signal(SIGCHLD, SIG_DFL);
    pid_t parent = getpid(), pid = fork();
    if (pid)
        return pid;
    status_forget();
    if (spawn_arrange_fds(how) < 0 || (how->own_session && setsid() < 0))
        _exit(1);
    if (how->death_signal && (prctl(PR_SET_PDEATHSIG, how->death_signal) < 0 || getppid() != parent))
        _exit(128 + how->death_signal);
    if (how->title)
        chain_retitle(how->title);
    signal(SIGPIPE, SIG_DFL);
    signals_release();
    return 0;
}
