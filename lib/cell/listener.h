/* The socket on which kern-cell takes connections. It lies in the session's directory, which is closed to
 * other users. */
#pragma once

#include "workspace/session.h"

struct listener {
    int fd;     /* -1 without one */
    char *path; /* for clients */
    int dir;
    char name[32];
};
#define NO_LISTENER ((struct listener){.fd = -1})

int listener_open(struct listener *listener, const struct session *session);
/* A connection that does not block, or -1 if none is waiting. One from a box is dropped. */
int listener_accept(const struct listener *listener);
void listener_close(struct listener *listener);
