#pragma once

#include <linux/capability.h>
#include <linux/securebits.h>
#include <stdint.h>

#include "base/bare.h"

/* With these, neither being root nor the ambient set brings a capability back at an exec. */
#define NO_WAY_BACK                                                                                          \
    (SECBIT_NOROOT | SECBIT_NOROOT_LOCKED | SECBIT_NO_CAP_AMBIENT_RAISE | SECBIT_NO_CAP_AMBIENT_RAISE_LOCKED)

/* Sets no_new_privs, and drops every capability for good but the `kept`, a mask of CAP_TO_MASK. An exec
 * drops those too. */
int privileges_drop(uint32_t kept);
/* The same, but the kept ones outlast an exec. */
int privileges_hand_down(uint32_t kept);

/* Drops the kept ones. It keeps to the rules of bare.h. */
static inline long privileges_drop_rest(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return bare_call(SYS_capset, &header, none);
}
