#include "base/privileges.h"

#include <errno.h>
#include <linux/securebits.h>
#include <stdbool.h>
#include <sys/capability.h>
#include <sys/prctl.h>

#include "base/error.h"

/* Both take CAP_SETPCAP. Without it, no_new_privs alone keeps an exec from bringing any capability back. */
static int close_ways_back(void)
{
    if (cap_set_secbits(SECBIT_NOROOT | SECBIT_NOROOT_LOCKED | SECBIT_NO_CAP_AMBIENT_RAISE |
                        SECBIT_NO_CAP_AMBIENT_RAISE_LOCKED | cap_get_secbits()) < 0)
        return -1;
    /* Until the kernel knows no more. libcap's own count comes out too low if one of its probes fails. */
    cap_value_t capability = 0;
    while (cap_drop_bound(capability) == 0)
        capability++;
    return errno == EINVAL && capability > CAP_AUDIT_READ ? 0 : -1;
}

static int keep_only(cap_t held, uint32_t kept)
{
    int result = cap_clear(held);
    for (cap_value_t capability = 0; capability < 32; capability++)
        if (kept & CAP_TO_MASK(capability))
            result |= cap_set_flag(held, CAP_PERMITTED, 1, &capability, CAP_SET) |
                      cap_set_flag(held, CAP_EFFECTIVE, 1, &capability, CAP_SET);
    return result ? -1 : cap_set_proc(held);
}

int privileges_drop(uint32_t kept)
{
    cap_t held = cap_get_proc();
    cap_flag_value_t may_set = CAP_CLEAR;
    /* Emptying the inheritable set empties the ambient one too. */
    bool done = held && cap_get_flag(held, CAP_SETPCAP, CAP_EFFECTIVE, &may_set) == 0 &&
                (!may_set || close_ways_back() == 0) && keep_only(held, kept) == 0 &&
                prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
    int result = done ? 0 : fail("drop capabilities: %m");
    cap_free(held);
    return result;
}
