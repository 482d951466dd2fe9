/* The mounts that kern never makes. There is no opt-out. */
#pragma once

/* Judges an opened source by where it really is. `given` is what the caller typed. */
int refuse_source(int fd, const char *given);
int refuse_target(const char *target);

/* Paths, relative to a directory, that hold credentials or reach a container engine. Each list ends in NULL.
 */
extern const char *const credential_names[], *const engine_socket_names[];
