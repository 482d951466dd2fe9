/* kern-mcp's loop. */
#pragma once

#include "mcp/cell_link.h"

/* Blocks the signals that end the server, and returns an fd for mcp_serve to read them from. */
int mcp_catch_signals(void);
/* Serves fds 0 and 1 until the client is done or gone, and returns the exit code. */
int mcp_serve(struct mcp_sandbox *sandbox, int signals);
