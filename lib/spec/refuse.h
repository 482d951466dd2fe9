/* The mounts that kern never makes. There is no opt-out. A refusal is an ERROR_MOUNT_REFUSED. */
#pragma once

/* Judges a source once it is open, by where it really is, so that no symlink can disguise it. `given` is
 * what the caller typed. */
int refuse_source(int fd, const char *given);
/* For one that has passed before: only what the host may have mounted there since is judged. */
int refuse_source_again(int fd, const char *given);
/* For one that is yet to be made. */
int refuse_future_source(const char *given);
int refuse_target(const char *target);

/* Paths, relative to a directory, that hold credentials. The list ends in NULL. */
extern const char *const credential_names[];
