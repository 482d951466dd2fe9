/* The tools, each declared once: the schema and the check of a call both come from its rows. */
#pragma once

#include "mcp/message.h"

int mcp_tool_find(const struct mcp_peer *peer, const char *name, enum mcp_tool *tool);
/* `arguments` may be NULL. The error is for the model to read. */
int mcp_tool_check(enum mcp_tool tool, const struct json *arguments);
/* Writes the key "tools". `sandbox` is kern-cell's description. */
void mcp_tools_put(struct json_out *out, enum mcp_revision revision, const struct mcp_peer *peer);
/* An argument that counts lines, or -1 if there is none. */
int64_t mcp_lines(const struct json *value);
