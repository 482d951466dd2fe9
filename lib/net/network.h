/* The box's own network namespace. Making one takes as long as all the mounts, so a child of PID 1 makes it
 * while PID 1 is busy with those. */
#pragma once

#include <sys/types.h>

/* Above the ports that the kernel hands out, and no server's habit. */
enum {
    PROXY_PORT = 63128
};

struct network_job {
    pid_t maker;
    int proc;      /* the host's */
    int namespace; /* the number under which the maker opens it */
};

/* `job` must stay where it is until it is finished. `proc` is a writable /proc. */
int network_begin(struct network_job *job, int proc);
/* Moves this process into it. If `egress` is not -1, the proxy is sent a listener on the new loopback. */
int network_finish(struct network_job *job, int egress);
