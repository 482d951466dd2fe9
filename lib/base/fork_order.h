/* What passes between kern and a template, whose part is lib/runner/in_box/forker.c.
 *
 *   the box's PID 1 -> template     one packet on the template's ORDERS_FD, with the fds below
 *   child <-> PID 1, on the gate    the child's pid; then 0 once PID 1 is confined, or else an errno
 *   child <-> supervisor, hatch     a struct entry_report; then a byte, if the child has passed the check */
#pragma once

#include <sched.h>

enum {
    ORDERS_FD = 4,
    /* The third argument of setns and unshare, which neither has. A template's filter lets them pass with it,
     * and an import that calls them is stopped as in any box. */
    ENTRY_MARK = 0x6b65726e
};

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

/* The one byte of the packet. */
enum {
    HAS_OWN_NETWORK,
    SHARES_NETWORK /* the template is in the host's already, and could not join it */
};

struct entry_report {
    int cause; /* an errno, or 0 */
    char step[28];
};
