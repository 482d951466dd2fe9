/* The directory that holds all of a user's sessions: kern-sessions-UID in $TMPDIR, else in /tmp. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#define SESSION_ROOT_PREFIX "kern-sessions-"

const char *session_root_parent(void);
/* Opens it for reading, and makes it if it is missing. Whoever leaves it empty removes it, at any moment. */
int session_root_open(void);
/* For a volume's source: the root's path from there if it lies beneath, so that it can be hidden, or NULL. It
 * is then made, and kept for good, since removing a directory takes the mount on it away from every box. */
char *session_root_pin(const char *source);
/* Whether this is a directory of the caller's that nobody else can enter. */
bool is_private_dir(const struct stat *info);
/* A new file in session_root_parent(), which goes when it is closed. Sets errno. */
int open_nameless(void);
/* Removes an open directory that lies below the root, and the root too if that was all it held. */
void session_root_remove(int dir);
