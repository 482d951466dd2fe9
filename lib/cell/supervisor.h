/* The one process that makes a sandbox's boxes, and holds all their deadlines, caps and verdicts.
 *
 * A box's PID 1 is a copy of whatever forked it. kern-cell grows with its requests, and a copy of that would
 * count against the box's memory. The supervisor also outlives a kern-cell that is killed: it ends the boxes,
 * and then leaves the session. */
#pragma once

#include "cell/sandbox.h"

/* What a box is started with. */
enum {
    BOX_STDIN,
    BOX_STDOUT,
    BOX_STDERR,
    BOX_CHANNEL, /* RUNNER_FD in the box */
    BOX_CONTROL, /* which stays with the supervisor */
    BOX_FDS
};

struct supervisor {
    struct sandbox *sandbox;
    /* If kern-cell ends without a word, the session is held until the client lets go of this socket or pipe.
     * -1 if the client cannot resume. */
    int lifeline;
    bool can_resume; /* the client has been told how */
    pid_t pid;
    int socket;
};

int supervisor_start(struct supervisor *supervisor);
/* Once the image is there. It does not wait: the box says on its control socket that it is ready, or why not.
 * With `has_no_program` it is not watched until its first request. */
int supervisor_order_box(struct supervisor *supervisor, const int fds[BOX_FDS], bool has_no_program);
/* Just before the client is told how to resume. */
void supervisor_allow_resume(struct supervisor *supervisor);
/* Returns when every box is gone, and the session is left. */
void supervisor_stop(struct supervisor *supervisor);

/* ---- Between supervisor.c and the process itself, in supervisor_main.c ---- */

/* What kern-cell says. A box's fds come with it, and the image's location after it. */
enum supervisor_word {
    MAKE_BOX,
    MAKE_BOX_WITH_NO_PROGRAM,
    HOLD_SESSION,
    LEAVE_SESSION
};
_Noreturn void supervisor_main(struct sandbox *sandbox, int socket, int lifeline);
