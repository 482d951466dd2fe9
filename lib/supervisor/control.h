/* A box that serves requests. Its owner tells the supervisor, a line each, when one starts and when it is
 * over; kern-verdict(1) lists the commands. Each request gets a deadline and a verdict of its own. */
#pragma once

#include "supervisor/offspring.h"

struct control {
    int fd;      /* -1 without one, and after its end */
    int answers; /* where the verdicts go; -1 without control */
    char input[256];
    size_t input_len;
    /* The owner is kern-cell. It hears {"ready":PID} once the box is built, and {"due":true} at a deadline.
     * Of a template that has made its imports, it says "serving". Ahead of a request it may say "measure",
     * and hears {"measured":true} once the volumes are. For a call, "ready" has the program's pid, "pid" the
     * one that it has in the box, and "signal NUMBER" sends it that. */
    bool is_from_cell;

    bool waiting;     /* no request has started yet */
    bool soft;        /* the request is interrupted before it is killed */
    int64_t grace;    /* between those two, as kern-cell has given it with "grace NANOSECONDS"; or 0 */
    int interrupts;   /* sent to this request */
    int claimed_exit; /* what the program's SIGKILL stands for, or -1 */
    pid_t program;    /* 0 until it is found */
    struct offspring offspring;
    enum {
        NOT_ASKED,
        ASKED,
        CONFIRMED
    } question; /* whether this request's deadline has really passed */
    int64_t missed_deadline;
    struct procs paused; /* until that is answered */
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
/* At a deadline. Only kern-cell sees a runner say that it is done, or knows that it has kept the program
 * waiting. So it is asked, and says "expire", "excuse NANOSECONDS" or "extend NANOSECONDS". If that takes
 * long, the box is paused meanwhile. Returns whether the answer is still out. */
bool control_ask_owner(struct run *run);
/* For a request whose time is up. Returns false when there is nothing left but to kill it. */
bool control_interrupt(struct run *run);
