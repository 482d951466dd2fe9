#pragma once

#include <sys/types.h>

/* Like fork, into these new namespaces, and in the PID namespace that `outer` stands for, or a new one there.
 * The child is this process's own, and `*pidfd` gets one for it. Sets errno. */
pid_t fork_within(int outer, unsigned long namespaces, int *pidfd);
