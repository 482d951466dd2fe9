/* A box that serves requests. Its owner tells the supervisor, a line each, when one starts and when it is
 * over; kern-verdict(1) lists the commands. Each request gets a deadline and a verdict of its own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct control {
    int fd;      /* -1 without one, and after its end */
    int answers; /* where the verdicts go; -1 without control */
    char input[256];
    size_t input_len;
    /* The owner is kern-cell. It hears {"ready":PID} once the box is built, and {"due":true} at a deadline.
     * Of a template that has made its imports, it says "serving". */
    bool is_from_cell;

    bool waiting;     /* no request has started yet */
    bool soft;        /* the request is interrupted before it is killed */
    bool has_asked;   /* about this request's deadline */
    int interrupts;   /* sent to this request */
    int claimed_exit; /* what the program's SIGKILL stands for, or -1 */
    pid_t program;    /* 0 until it is found */
    /* The CPU time of the box when this request began, and that of all but the program when last counted. */
    int64_t cpu_before, cpu_of_others;
    /* Of the children that the program has waited for, when last counted. */
    int64_t child_faults, child_peak;
};

static inline bool control_has_room(const struct control *control)
{
    return control->input_len < sizeof control->input;
}

struct run;
/* Once the program's process is there: does ahead of a request what can be done. */
void control_prepare(struct run *run);
void control_read(struct run *run);
/* Carries out what was read. All that the box did before must be in evidence by now. */
void control_obey(struct run *run);
/* At a deadline. Only kern-cell sees a runner say that it is done, and it may be behind with its reading. So
 * it is asked, and the deadline is put off until it says "expire", or for a little. Returns whether it was.
 */
bool control_ask_owner(struct run *run);
/* For a request whose time is up. Returns false when there is nothing left but to kill it. */
bool control_interrupt(struct run *run);
