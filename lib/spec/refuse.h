/* The mounts that kern never makes. There is no opt-out. */
#pragma once

#include <stdbool.h>

/* Judges an opened source by where it really is. `given` is what the caller typed. */
int refuse_source(int fd, const char *given);
/* The same for one that is yet to be made. */
int refuse_future_source(const char *given);
int refuse_target(const char *target);
/* Whether one of those has said no, in this process. */
bool refuse_happened(void);

/* Paths, relative to a directory, that hold credentials or reach a container engine. Each list ends in NULL.
 */
extern const char *const credential_names[], *const engine_socket_names[];
