/* The one process that makes a sandbox's boxes, and holds all their deadlines, caps and verdicts.
 *
 * A box's PID 1 is a copy of whatever forked it. kern-cell grows with its requests, and a copy of that would
 * count against the box's memory. The supervisor also outlives a kern-cell that is killed: it ends the boxes,
 * and then leaves the session. */
#pragma once

#include "sandbox/sandbox.h"
#include "spec/spec.h"

/* What a box is started with. */
enum {
    BOX_STDIN,
    BOX_STDOUT,
    BOX_STDERR,
    BOX_CHANNEL, /* RUNNER_FD in the box */
    BOX_CONTROL, /* which stays with the supervisor */
    BOX_FDS
};

struct box_order {
    enum box_kind kind;
    uint32_t template;   /* a template's own number, that of the one to fork from, or 0 */
    uint32_t dirs;       /* the number of its own private directories, or 0 for the sandbox's */
    bool has_no_program; /* or one that only waits, so it is not watched until its first request */
};

struct supervisor {
    struct sandbox *sandbox;
    /* If kern-cell ends without a word, the session is held until the client lets go of this socket or pipe.
     * -1 if the client cannot resume. */
    int lifeline;
    bool can_resume;        /* the client has been told how */
    size_t variables_known; /* to it, of the Entrypoint's */
    uint64_t guards_known;  /* their version */
    pid_t pid;
    int socket;
};

int supervisor_start(struct supervisor *supervisor);
/* Once the image is there. It does not wait: the box says on its control socket that it is ready, or why not.
 */
int supervisor_order_box(struct supervisor *supervisor, const int fds[BOX_FDS], struct box_order order);
/* Just before the client is told how to resume. */
void supervisor_allow_resume(struct supervisor *supervisor);
/* Returns when every box is gone. The caller must still leave the session: the supervisor may have been
 * killed, and in its user namespace it has no power over files of other owners. */
void supervisor_stop(struct supervisor *supervisor);

/* ---- Between supervisor.c and the process itself, in supervisor_main.c ---- */

/* What kern-cell says. A box's fds come with it, and the image's location after it. */
struct supervisor_message {
    enum supervisor_word {
        ADD_VARIABLE, /* of the Entrypoint's, which comes after it */
        TAKE_GUARDS,  /* those of each mount, from a file that comes with it */
        MAKE_BOX,
        HOLD_SESSION,
        LEAVE_SESSION
    } word;
    struct box_order order;
};
_Noreturn void supervisor_main(struct sandbox *sandbox, int socket, int lifeline);
