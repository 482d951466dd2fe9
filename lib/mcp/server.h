/* kern-mcp's loop. */
#pragma once

#include "mcp/settings.h"

/* Serves fds 0 and 1 until the client is done or gone, and returns the exit code. `sandbox` is the
 * description. With no workspace in the settings it makes a private one, and removes it at the end. */
int mcp_serve(const struct mcp_settings *settings, const char *sandbox);
