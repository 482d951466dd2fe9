/* Tells the processes that a box's current request has started from those that earlier ones left running. */
#pragma once

#include "base/procs.h"

struct offspring {
    struct procs earlier; /* when the last request ended */
    long newest_pid;      /* of the whole machine, at that time */
    int64_t began;        /* this request, on the clock of CLOCK_BOOTTIME */
};

/* When a request is over: all that is in the box now is no later request's. */
void offspring_note(struct offspring *offspring, pid_t init);
void offspring_signal(const struct offspring *offspring, pid_t init, pid_t program, int signal);
/* Stops them first, so that none gets away by a fork. */
void offspring_kill(const struct offspring *offspring, pid_t init, pid_t program);
