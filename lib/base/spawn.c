#include "base/spawn.h"

#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/bare.h"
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

static long runnable; /* processes of the whole machine */

void notice_load(void)
{
    char text[64];
    char *slash = read_small(AT_FDCWD, "/proc/loadavg", text, sizeof text) > 0 ? strchr(text, '/') : NULL;
    const char *space = slash ? memrchr(text, ' ', (size_t)(slash - text)) : NULL;
    runnable = space ? strtol(space, NULL, 10) : 0;
}

void send_to_another_core(pid_t child)
{
    unsigned here = 0;
    cpu_set_t allowed = {0};
    if (bare_call(SYS_getcpu, &here) < 0 || bare_call(SYS_sched_getaffinity, 0, sizeof allowed, &allowed) < 0)
        return;
    /* On a busy machine the move would only cost time. A few that have just gone to sleep still count. */
    if (runnable > CPU_COUNT(&allowed) + 3)
        return;
    cpu_set_t others = allowed;
    CPU_CLR(here, &others);
    /* The first call moves it, and the second leaves it there, free to move on. */
    if (bare_call(SYS_sched_setaffinity, child, sizeof others, &others) == 0)
        bare_call(SYS_sched_setaffinity, child, sizeof allowed, &allowed);
}
