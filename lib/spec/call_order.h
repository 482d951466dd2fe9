/* What passes between a lasting box's PID 1 and the processes outside. */
#pragma once

#include <stdbool.h>

/* The supervisor orders a call with one packet on the box's status socket. */
enum {
    CALL_STDIN,
    CALL_STDOUT,
    CALL_STDERR,
    CALL_CHANNEL, /* each up to here becomes the program's fd of that number */
    CALL_STATUS,  /* the call's own, on which PID 1 and the program report */
    CALL_DOORS    /* of its cgroup, as many as there are; and then the fd that `last` names */
};

struct call_order {
    enum {
        WITH_NO_MORE,
        WITH_BIRTHPLACE, /* the directory of a v2 cgroup */
        WITH_TEMPLATE    /* the socket of the template whose child the program is to be */
    } last;
};

/* Once it is built, PID 1 sends kern-cell one packet on its channel: these, and the path of any scratch home.
 */
enum {
    VIEW_ROOT,
    VIEW_MOUNTS,
    VIEW_NETWORK,
    VIEW_USER,
    VIEW_FDS
};
