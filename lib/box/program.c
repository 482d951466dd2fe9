#include "box/program.h"

#include <signal.h>
#include <sys/syscall.h>

#include "base/chain.h"
#include "base/fd.h"
#include "base/waiter.h"
#include "seccomp/seccomp.h"

int program_close_fds(const int *kept, size_t count)
{
    chain_pass_gate();
    int staying[count + 1];
    staying[count] = status_fd();
    for (size_t i = 0; i < count; i++)
        if (fcntl(staying[i] = kept[i], F_SETFD, 0) < 0)
            return fail("keep fd %d: %m", kept[i]);
    if (status_seal() < 0)
        return -1;
    return close_others(staying, count + 1) < 0 ? fail("close inherited fds: %m") : 0;
}

void program_reset_signals(void)
{
    /* An ignored signal stays ignored across exec. The C library will not touch the two that it keeps for
     * itself, though its posix_spawn leaves them ignored. */
    static const unsigned long default_action[4];
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, NSIG / 8);
    signals_release();
}

int program_confine(const struct settings *settings)
{
    return seccomp_confine(
        (struct seccomp_options){settings->allow_setid, getuid() == 0, .supervised = true});
}
