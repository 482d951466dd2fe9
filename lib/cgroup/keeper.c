#include "cgroup/keeper.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/bare.h"
#include "base/procs.h"
#include "cgroup/removal.h"

static struct watch {
    const struct cgroup_site *site;
    int supervisor; /* a pidfd */
} watch;

static int keep(void *unused)
{
    (void)unused;
    const int *parents = watch.site->parents, kept[] = {watch.supervisor, parents[0], parents[1], parents[2]};
    close_others_bare(kept, COUNT(kept));
    for (int fd = 0; fd < 3; fd++)
        bare_call(SYS_close, fd);
    bare_call(SYS_prctl, PR_SET_NAME, "kern-keeper");
    struct pollfd supervisor = {watch.supervisor, POLLIN, 0};
    if (bare_call(SYS_ppoll, &supervisor, 1) != 1)
        return 1;
    /* The supervisor has no more use for errno, but may have left the heap half changed. */
    cgroup_site_clear(watch.site);
    return 0;
}

pid_t keeper_start(const struct cgroup_site *site)
{
    static _Alignas(16) char stack[128 << 10];
    if (!site->driver)
        return 0;
    scoped_fd self = pidfd_of(getpid());
    watch = (struct watch){site, self};
    pid_t keeper = self < 0 ? -1 : clone(keep, stack + sizeof stack, CLONE_MEMORY, NULL);
    return keeper < 0 ? fail("start the cgroup's keeper: %m") : keeper;
}

void keeper_dismiss(pid_t keeper)
{
    if (keeper > 0 && kill(keeper, SIGKILL) == 0)
        waitpid(keeper, NULL, __WALL);
}
