#include "base/landlock.h"

#include <sys/param.h>

#include "base/error.h"
#include "base/mem.h"
#include "base/state.h"

static int abi = -1, why_none;

int landlock_abi(void)
{
    if (abi >= 0)
        return abi;
    long offered = bare_call(SYS_landlock_create_ruleset, NULL, 0, 1 /* LANDLOCK_CREATE_RULESET_VERSION */);
    const char *most = env_value("KERN_LANDLOCK_ABI");
    why_none = offered < 0 ? (int)-offered : ENOSYS;
    return abi = (int)MAX(0, most ? MIN(offered, strtol(most, NULL, 10)) : offered);
}

int landlock_check(void)
{
    if (landlock_abi() >= ABI_WITH_MOVES)
        return 0;
    if (abi)
        return fail("this Linux has version %d of Landlock, and kern needs %d, which came with Linux 5.19; "
                    "upgrade the kernel",
                    abi, ABI_WITH_MOVES);
    if (why_none == EOPNOTSUPP)
        return fail("Landlock is turned off on this host; add landlock to the kernel's lsm= option");
    return fail(
        "Landlock cannot be used: %s; it needs Linux 5.19 or later with CONFIG_SECURITY_LANDLOCK, and a "
        "container engine that lets its syscalls through",
        strerror(why_none));
}

static uint64_t known_rights(void)
{
    return landlock_abi() < ABI_WITH_TRUNCATE ? ALL_RIGHTS & ~MAY_TRUNCATE : ALL_RIGHTS;
}

int landlock_ruleset_new(bool allows_tcp)
{
    enum {
        BIND_AND_CONNECT = 3,
        ABSTRACT_SOCKETS_AND_SIGNALS = 3
    };
    /* An older kernel takes a longer structure whose end is zero. */
    struct {
        uint64_t files, tcp, scopes;
    } denied = {known_rights(), landlock_abi() < ABI_WITH_TCP || allows_tcp ? 0 : BIND_AND_CONNECT,
                landlock_abi() < ABI_WITH_SCOPES ? 0 : ABSTRACT_SOCKETS_AND_SIGNALS};
    return (int)syscall(SYS_landlock_create_ruleset, &denied, sizeof denied, 0);
}

int landlock_grant(int ruleset, int place, uint64_t rights)
{
    long result = landlock_grant_bare(ruleset, place, rights & known_rights());
    return result < 0 ? errno = (int)-result, -1 : 0;
}
