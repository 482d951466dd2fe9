/* The tools, each declared once: the schema and the check of a call both come from its rows. */
#pragma once

#include "mcp/message.h"

enum {
    MCP_INPUT_MAX = 100000 /* bytes in one write to a process */
};

static inline bool mcp_is_process_tool(enum mcp_tool tool)
{
    return tool >= TOOL_START_PROCESS;
}

int mcp_tool_find(const struct mcp_peer *peer, const char *name, enum mcp_tool *tool);
/* `arguments` may be NULL. The error is for the model to read. */
int mcp_tool_check(enum mcp_tool tool, const struct json *arguments);
/* Writes the key "tools". `sandbox` is kern-cell's description. */
void mcp_tools_put(struct json_out *out, enum mcp_revision revision, const struct mcp_peer *peer);
/* An argument that is a whole number, or -1 if there is none. */
int64_t mcp_whole(const struct json *value);
