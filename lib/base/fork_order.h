/* What passes between kern and a template, whose part is lib/runner/in_box/forker.c.
 *
 *   the box's PID 1 -> template     one packet on the template's ORDERS_FD, with the fds below
 *   child <-> PID 1, on the gate    the child's pid; then 0 once PID 1 is confined, or else an errno
 *   child <-> supervisor, hatch     a struct entry_report; then a byte, if the child has passed the check */
#pragma once

#include <sched.h>

#include "base/bare.h"

enum {
    ORDERS_FD = 4,
    /* The third argument of setns and unshare, which neither has. A template's filter lets them pass with it,
     * and an import that calls them is stopped as in any box. */
    ENTRY_MARK = 0x6b65726e
};

/* For an init, which under Landlock may have a template's filter. That lets a kill with the mark pass too. */
static inline long bare_kill(long pid, int signal)
{
    return bare_call(SYS_kill, pid, signal, ENTRY_MARK);
}

/* The child joins them in this order: the user namespace takes away its power over the others. */
/* clang-format off */
#define JOINED_NAMESPACES(X) \
    X(pid, CLONE_NEWPID) X(mnt, CLONE_NEWNS) X(net, CLONE_NEWNET) X(ipc, CLONE_NEWIPC) X(uts, CLONE_NEWUTS) \
    X(user, CLONE_NEWUSER)
/* clang-format on */
#define NAMESPACE_NAME(name, flag) #name,
#define NAMESPACE_FLAG(name, flag) flag,
#define NAMESPACE_INDEX(name, flag) NAMESPACE_##name,
enum {
    JOINED_NAMESPACES(NAMESPACE_INDEX) NAMESPACE_COUNT
};

enum {
    ORDER_STDIN,
    ORDER_STDOUT,
    ORDER_STDERR,
    ORDER_CHANNEL,
    ORDER_HATCH, /* each up to here becomes the child's fd of that number */
    ORDER_GATE,
    ORDER_WORKDIR,
    ORDER_NAMESPACES,
    ORDER_DOORS = ORDER_NAMESPACES + NAMESPACE_COUNT, /* of the cgroup, as many as there are */
    ORDER_FDS_MAX = ORDER_DOORS + 3
};

/* A box under Landlock has no gate and no namespaces, and has these in their places. Its init is made along
 * with the child. */
enum {
    ORDER_RULESET = ORDER_GATE,
    ORDER_KERN = ORDER_NAMESPACES, /* the binary, for that init to exec */
    ORDER_STATUS,
    ORDER_TEMPORARY,
    ORDER_LANDLOCK_DOORS
};
/* The numbers under which that init gets the last two, and a pipe on which it tells the child that it is up.
 */
enum {
    INIT_STATUS_FD = 3,
    INIT_TEMPORARY_FD,
    INIT_GATE_FD
};
#define INIT_NAME "kern-init"

/* The first byte of the packet. */
enum {
    HAS_OWN_NETWORK,
    SHARES_NETWORK, /* the template is in the host's already, and could not join it */
    /* Then come the paths of the box's temporary directory and of its volumes, each with its NUL. */
    IS_UNDER_LANDLOCK
};
enum {
    ORDER_TEXT_MAX = 32 << 10
};

struct entry_report {
    int cause; /* an errno, or 0 */
    char step[28];
};
