#include "base/privileges.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/capability.h>
#include <sys/prctl.h>

#include "base/error.h"

/* Both take CAP_SETPCAP. Without it, no_new_privs alone keeps an exec from bringing any capability back. */
static int close_ways_back(void)
{
    if (cap_set_secbits(NO_WAY_BACK | cap_get_secbits()) < 0)
        return -1;
    /* Until the kernel knows no more. libcap's own count comes out too low if one of its probes fails. */
    cap_value_t capability = 0;
    while (cap_drop_bound(capability) == 0)
        capability++;
    return errno == EINVAL && capability > CAP_AUDIT_READ ? 0 : -1;
}

static int add_each(cap_t set, cap_flag_t flag, uint32_t mask)
{
    int result = 0;
    for (cap_value_t capability = 0; capability < 32; capability++)
        if (mask & CAP_TO_MASK(capability))
            result |= cap_set_flag(set, flag, 1, &capability, CAP_SET);
    return result;
}

static int raise_ambient(cap_t held, uint32_t mask)
{
    int result = mask ? add_each(held, CAP_INHERITABLE, mask) ?: cap_set_proc(held) : 0;
    for (cap_value_t capability = 0; capability < 32 && result == 0; capability++)
        if (mask & CAP_TO_MASK(capability))
            result = cap_set_ambient(capability, CAP_SET);
    return result;
}

static int keep_only(uint32_t kept, uint32_t handed_down)
{
    cap_t held = cap_get_proc();
    cap_flag_value_t may_set = CAP_CLEAR;
    /* What leaves the inheritable set leaves the ambient one too. */
    bool done = held && cap_get_flag(held, CAP_SETPCAP, CAP_EFFECTIVE, &may_set) == 0 &&
                raise_ambient(held, handed_down) == 0 && (!may_set || close_ways_back() == 0) &&
                cap_clear(held) == 0 && add_each(held, CAP_PERMITTED, kept) == 0 &&
                add_each(held, CAP_EFFECTIVE, kept) == 0 &&
                add_each(held, CAP_INHERITABLE, handed_down) == 0 && cap_set_proc(held) == 0 &&
                prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
    int result = done ? 0 : fail("drop capabilities: %m");
    cap_free(held);
    return result;
}

int privileges_drop(uint32_t kept)
{
    return keep_only(kept, 0);
}

int privileges_hand_down(uint32_t kept)
{
    return keep_only(kept, kept);
}
