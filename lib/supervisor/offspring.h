/* Tells the processes that a box's current request has started from those that earlier ones left running. */
#pragma once

#include "base/procs.h"

struct offspring {
    struct procs earlier; /* when the last request ended */
    long newest_pid;      /* of the whole machine, at that time */
    int64_t began;        /* this request, on the clock of CLOCK_BOOTTIME */
};

/* When a request is over: all that is in the box now is no later request's. */
void offspring_note(struct offspring *offspring, struct family box);
void offspring_signal(const struct offspring *offspring, struct family box, pid_t program, int signal);
void offspring_kill(const struct offspring *offspring, struct family box, pid_t program);
