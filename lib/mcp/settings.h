/* The KERN_MCP_* variables. */
#pragma once

#include "spec/settings.h"

/* A row's default in kern-mcp, for the applet's `usual`. */
const char *mcp_usual(const struct opt *setting);
/* Completes what the command line has given. From then on, a message names what the user would have to
 * change. */
int mcp_settings_read(struct settings *settings);
