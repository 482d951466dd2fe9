/* The PID namespace that a lasting box's templates are in, and that has the box's own within it. A template
 * can fork only into a namespace below its own. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct yard {
    pid_t init;    /* which only reaps; 0 if there is none */
    int namespace; /* or -1 */
};
#define NO_YARD ((struct yard){.namespace = -1})

/* It ends with this process. */
int yard_open(struct yard *yard);
/* Kills what templates that are gone have left in it. Returns whether there was nothing. */
bool yard_sweep(const struct yard *yard);
/* Kills all in it. Returns whether it is gone, which takes that this process has reaped its own children
 * there.
 */
bool yard_close(struct yard *yard);
