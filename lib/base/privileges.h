#pragma once

#include <linux/capability.h>
#include <stdint.h>

#include "base/bare.h"

/* Sets no_new_privs, and drops every capability for good but the `kept`, a mask of CAP_TO_MASK. An exec
 * drops those too. */
int privileges_drop(uint32_t kept);

/* Drops the kept ones. It keeps to the rules of bare.h. */
static inline long privileges_drop_rest(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return bare_call(SYS_capset, &header, none);
}
