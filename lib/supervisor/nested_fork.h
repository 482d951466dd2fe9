#pragma once

#include <sys/types.h>

/* Like fork, into these new namespaces, with the new PID namespace inside the one that `outer` stands for.
 * The child is this process's own, and `*pidfd` gets one for it. Sets errno. */
pid_t fork_within(int outer, unsigned long namespaces, int *pidfd);
