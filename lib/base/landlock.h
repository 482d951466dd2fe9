/* Landlock's system calls, and those of its constants that kern uses. Older headers lack them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/bare.h"

/* What a rule can grant below a path. */
enum {
    MAY_EXECUTE = 1 << 0,
    MAY_WRITE = 1 << 1,
    MAY_READ = 1 << 2,
    MAY_LIST = 1 << 3,
    MAY_MAKE_CHARACTER_DEVICE = 1 << 6,
    MAY_MAKE_SOCKET = 1 << 9,
    MAY_MAKE_BLOCK_DEVICE = 1 << 11,
    MAY_TRUNCATE = 1 << 14,

    ALL_RIGHTS = (1 << 15) - 1,
    RIGHTS_OF_A_FILE = MAY_EXECUTE | MAY_WRITE | MAY_READ | MAY_TRUNCATE,
    RIGHTS_TO_READ = MAY_EXECUTE | MAY_READ | MAY_LIST,
    RIGHTS_TO_CHANGE = ALL_RIGHTS & ~MAY_MAKE_CHARACTER_DEVICE & ~MAY_MAKE_BLOCK_DEVICE,
};

/* The versions of Landlock's ABI that brought these. */
enum {
    ABI_WITH_MOVES = 2, /* before it, no file can be moved to another directory */
    ABI_WITH_TRUNCATE = 3,
    ABI_WITH_TCP = 4,
    ABI_WITH_SCOPES = 6
};

/* This kernel's, or the lower one that $KERN_LANDLOCK_ABI asks for; 0 if it has none. The first call must
 * come before the environment is replaced. */
int landlock_abi(void);
/* Fails unless kern can use it. */
int landlock_check(void);
/* A ruleset that denies every right to files, and what else this kernel can. These two set errno. */
int landlock_ruleset_new(bool allows_tcp);
/* `place` is an open directory, or a file if only RIGHTS_OF_A_FILE are granted. */
int landlock_grant(int ruleset, int place, uint64_t rights);

/* These two keep to the rules of bare.h. The first needs rights that the ruleset knows. */

static inline long landlock_grant_bare(int ruleset, int place, uint64_t rights)
{
    struct __attribute__((packed)) {
        uint64_t rights;
        int32_t place;
    } rule = {rights, place};
    return bare_call(SYS_landlock_add_rule, ruleset, 1 /* LANDLOCK_RULE_PATH_BENEATH */, &rule);
}

/* For good, and for all that this thread starts. It needs no_new_privs. */
static inline long landlock_enter(int ruleset)
{
    return bare_call(SYS_landlock_restrict_self, ruleset);
}
