#include "base/cores.h"

#include <limits.h>
#include <sys/param.h>

#include "base/bare.h"
#include "base/procs.h"

static long runnable; /* processes of the whole machine */

void notice_load(void)
{
    runnable = host_load().runnable;
}

void assume_full_load(void)
{
    runnable = LONG_MAX;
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

void queue_behind_self(pid_t pid)
{
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(MAX(0, sched_getcpu()), &here);
    syscall(SYS_sched_setscheduler, pid, SCHED_BATCH, &(struct sched_param){0});
    sched_setaffinity(pid, sizeof here, &here);
}
