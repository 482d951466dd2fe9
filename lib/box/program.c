#include "box/program.h"

#include "base/chain.h"
#include "base/fd.h"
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

int program_confine(const struct box_spec *spec)
{
    return seccomp_confine((struct seccomp_options){spec->settings->allow_setid, getuid() == 0,
                                                    .supervised = true, spec->kind == BOX_TEMPLATE});
}
