/* PID 1 of a box. */
#pragma once

#include <sys/types.h>

/* What PID 1 tells kern-ns when the program has ended. */
struct ending {
    int wait_status;
    int others_left;
};

/* Forks. Returns 0 in the child, which can exec nothing until the parent has confined itself. The parent
 * stays to reap. `link` is its socket to kern-ns, and `signals` comes from signals_hold. */
int init_start(int link, int signals, int has_terminal);
