/* Copies between the caller's stdio and a box that must not hold it. It runs in the supervisor, a thread for
 * each direction: the caller's fds are shared, so they cannot be made non-blocking, and the deadline must not
 * wait. */
#pragma once

#include "base/status.h"

/* Takes over both fds. */
int relay_start(enum relay_kind kind, int from, int to);
/* Passes on the size of the caller's terminal, if the box has one. */
void relay_resize(void);
/* Makes the caller's terminal raw, or puts it back. */
void relay_terminal(bool raw);
/* Waits up to `span` for the output to drain. Returns whether it has. */
bool relay_drained(int64_t span);
/* Returns the errno of output that could not be written, or 0. */
int relay_finish(void);
