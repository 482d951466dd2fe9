/* With no PID namespace, the processes of a box outlive an init that is killed. They come to the supervisor,
 * which is a subreaper, and tells them from its other children by their filters. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Kills those that have come so far, and returns whether there were any. Unless it is NULL, `is_known` names
 * children that are none, and the others are reaped here. */
bool strays_kill(bool (*is_known)(void *context, pid_t child), void *context);
