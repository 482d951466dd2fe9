/* MCP's messages: what a request asks for, and the lines that answer it. Nothing here does any I/O. */
#pragma once

#include "base/json.h"

enum mcp_revision {
    MCP_2024_11_05,
    MCP_2025_03_26, /* the only one with batches */
    MCP_2025_06_18,
    MCP_2025_11_25, /* the last with a handshake */
    MCP_2026_07_28,
    MCP_REVISIONS
};

enum mcp_error {
    MCP_PARSE_ERROR = -32700,
    MCP_INVALID_REQUEST = -32600,
    MCP_NO_METHOD = -32601,
    MCP_INVALID_PARAMS = -32602,
    MCP_INTERNAL_ERROR = -32603,
    MCP_UNKNOWN_VERSION = -32022,
};

enum mcp_tool {
    TOOL_RUN_CODE,
    TOOL_WRITE_FILE,
    TOOL_EDIT_FILE,
    TOOL_READ_FILE,
    TOOL_LIST_FILES,
    TOOL_SHOW_CHANGES,  /* only with a draft */
    TOOL_START_PROCESS, /* from here on, only in a sandbox that lasts */
    TOOL_READ_PROCESS,
    TOOL_WRITE_PROCESS,
    TOOL_STOP_PROCESS,
    TOOL_GET_URL,
    TOOL_COUNT
};

/* It points into the message. */
struct mcp_request {
    enum {
        MCP_IGNORED,
        MCP_ANSWERED,
        MCP_LISTED, /* answered too, with the tools */
        MCP_CANCEL, /* of the call that has `id` */
        MCP_CALL,   /* with arguments that fit the tool */
    } kind;
    enum mcp_revision revision;
    const struct json *id, *progress_token, *arguments;
    enum mcp_tool tool;
};

struct mcp_peer {
    enum mcp_revision revision; /* of the handshake */
    const char *sandbox;        /* its description */
    bool has_draft, lasts;
};

/* Takes any JSON value but a batch. Returns the reply, if there is one that need not wait. */
char *mcp_receive(struct mcp_peer *peer, const struct json *message, struct mcp_request *request);
bool mcp_same_id(const struct json *a, const struct json *b);

/* Each of these returns a line. `id` may be NULL. */
char *mcp_error_reply(const struct json *id, enum mcp_error code, const char *message);
char *mcp_bad_arguments(const struct mcp_request *call, const char *message);
char *mcp_progress(const struct mcp_request *call, int64_t progress, const char *message);

/* A tool's result: any images, then one text. */
struct json_out *mcp_content_begin(const struct mcp_request *call);
void mcp_content_image(struct json_out *out, const char *mime, const char *base64);
char *mcp_content_end(struct json_out *out, const char *text, bool failed);
