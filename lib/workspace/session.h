/* A private directory on the host, shared by the kern-cell processes of one sandbox. The last to leave
 * removes it; one whose users were all killed is swept when the next is made. */
#pragma once

#include <stdbool.h>

struct session {
    char *path; /* absolute; fit to hold the sources of volumes */
    int lock;   /* held shared. A forked process holds it too, until it closes the fd */
};

/* Makes one, and sweeps the abandoned. */
int session_create(struct session *session);
/* Only sweeps. */
void session_sweep(void);
/* Fails unless `path` is a session of this user's. */
int session_join(struct session *session, const char *path);
/* The path of a directory in it, which is made if it is missing, and opened to its owner again if code closed
 * it. */
char *session_dir(const struct session *session, const char *name);
/* Whether an open directory is one that session_dir made. */
bool is_session_dir(int dir);
/* Removes it if nobody else holds it, however deep or unreadable the code left it. */
void session_leave(struct session *session);
