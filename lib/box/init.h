/* PID 1 of a box. */
#pragma once

#include <stdbool.h>

/* What PID 1 tells kern-ns when the program has ended. */
struct ending {
    int wait_status;
    int others_left;
};

/* Starts the rest of the chain, which can exec nothing until this process has confined itself, and stays to
 * reap. `link` is its socket to kern-ns, and `signals` comes from signals_hold. */
_Noreturn void init_start(char **command, int link, int signals, bool has_terminal);
