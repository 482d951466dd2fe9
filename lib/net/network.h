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
/* The processes outside that take part in it, as struct box_spec has them. */
struct network_links {
    int egress;
    const char *loopback;
    int forwarders;
};
/* Moves this process into it, and sends each of those what it needs. */
int network_finish(struct network_job *job, struct network_links links);
