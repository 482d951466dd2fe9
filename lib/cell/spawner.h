/* A small process that forks kern-cell's boxes.
 *
 * A box's PID 1 is a copy of whatever forked it. kern-cell grows with its requests, and a copy of that would
 * count against the box's memory. The spawner also outlives a kern-cell that is killed, by as long as it
 * takes for the boxes to go, and then leaves the session. */
#pragma once

#include <sys/types.h>

#include "base/mem.h"
#include "workspace/session.h"

/* What a chain is started with. */
enum {
    SPAWN_STDIN,
    SPAWN_STDOUT,
    SPAWN_STDERR,
    SPAWN_CHANNEL, /* RUNNER_FD, or a shell's script */
    SPAWN_CONTROL,
    SPAWN_FDS
};

struct spawner {
    struct session *session; /* its path is NULL if there is none */
    pid_t pid;
    int socket;
};

int spawner_start(struct spawner *spawner);
/* Runs the chain with each of `fds` at its index. It does not wait: a failure shows as their being closed. */
int spawner_run(struct spawner *spawner, const struct strv *chain, const int fds[SPAWN_FDS]);
/* Waits until every chain has ended, and the session is left. */
void spawner_stop(struct spawner *spawner);
