#include "supervisor/yard.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/clock.h"
#include "base/procs.h"
#include "base/spawn.h"

/* It keeps its capabilities, so that no template can trace it. */
static _Noreturn void be_init(int supervisor)
{
    chain_retitle("kern-yard");
    signal(SIGCHLD, SIG_IGN);
    if (spawn_arrange_fds(&(struct spawn){NO_STDIO, .kept = {supervisor}}) < 0)
        _exit(1);
    while (wait_readable(supervisor, NEVER) <= 0)
        continue;
    _exit(0);
}

int yard_open(struct yard *yard)
{
    scoped_fd self = pidfd_of(getpid());
    pid_t init = self < 0 ? -1 : (pid_t)syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, NULL, NULL, NULL, NULL);
    if (init == 0)
        be_init(self);
    if (init < 0)
        return fail("make a PID namespace for the templates: %m");
    scoped_str path = xasprintf("/proc/%d/ns/pid", init);
    *yard = (struct yard){init, open(path, O_RDONLY | O_CLOEXEC)};
    return yard->namespace < 0 ? fail("open %s: %m", path) : 0;
}

static struct procs find_strays(const void *yard)
{
    return procs_from(((const struct yard *)yard)->init);
}

bool yard_sweep(const struct yard *yard)
{
    return !yard->init || !procs_kill(find_strays, yard);
}

bool yard_close(struct yard *yard)
{
    fd_drop(&yard->namespace);
    if (yard->init && kill(yard->init, SIGKILL) == 0 && waitpid(yard->init, NULL, WNOHANG) == 0)
        return false;
    yard->init = 0;
    return true;
}
