/* The KERN_MCP_* variables and the command line, as kern-cell's open line. kern-cell does the checking. */
#pragma once

#include "base/json.h"

struct mcp_settings {
    const char *image; /* from the command line, or NULL */
    char *workspace;   /* absolute and resolved, or NULL for a private one */
    struct strv flags; /* for kern-cell. Each takes the place of its variable */
    bool kernel;
};

/* Completes what the command line has filled in. `workspace` is that option's value, or NULL. */
int mcp_settings_read(struct mcp_settings *settings, const char *workspace);
/* With no `session`, the line that only asks for the description. `sources` is that key of an earlier
 * kern-cell's "join", or NULL. */
char *mcp_settings_line(const struct mcp_settings *settings, const char *session, const struct json *sources);
