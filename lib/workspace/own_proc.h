/* This process's own part of /proc, which has no path in a box's view. These set errno and record no message.
 */
#pragma once

/* For a process that is about to take such a view, and will not fork. */
int own_proc_hold(void);
/* Opens /proc/self/NAME, close-on-exec. */
int own_proc_open(const char *name, int flags);
/* Opens the very file that `fd` is, which may be O_PATH. */
int own_fd_reopen(int fd, int flags);
/* Gives it a name. */
int own_fd_link(int fd, int dir, const char *name);
