/* The files of a lasting sandbox, as its own code finds them. */
#pragma once

#include "workspace/workspace.h"

/* Calls `act` in a child that has the view and the rights of the box which kern-cell serves at `socket_path`.
 * The child has stdio and `kept_fd`, which may be -1. Its failure becomes the caller's. */
int box_view_run(const char *socket_path, int kept_fd,
                 int (*act)(const struct workspace *view, const void *context), const void *context);
