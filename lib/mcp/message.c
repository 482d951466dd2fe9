#include "mcp/message.h"

#include "mcp/tools.h"
#include "text/model_excerpt.h"

#define META(key) "io.modelcontextprotocol/" key

static const char *const revisions[MCP_REVISIONS] = {"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25",
                                                     "2026-07-28"};

static enum mcp_revision find_revision(const char *name)
{
    enum mcp_revision revision = 0;
    while (revision < MCP_REVISIONS && !str_is(name, revisions[revision]))
        revision++;
    return revision;
}

static bool is_id(const struct json *value)
{
    return value && (value->type == JSON_STRING || value->type == JSON_NUMBER);
}

static bool is_object(const struct json *value)
{
    return value && value->type == JSON_OBJECT;
}

bool mcp_same_id(const struct json *a, const struct json *b)
{
    return a->type == b->type && a->len == b->len && memcmp(a->text, b->text, a->len) == 0;
}

static struct json_out *begin_message(void)
{
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_text(out, "jsonrpc", "2.0");
    return out;
}

/* Closes the result, error or params too. */
static char *end_message(struct json_out *out)
{
    json_close_object(out);
    json_close_object(out);
    return json_end(out);
}

static struct json_out *begin_error(const struct json *id, enum mcp_error code, const char *message)
{
    struct json_out *out = begin_message();
    json_put_value(out, "id", id);
    json_open_object(out, "error");
    json_put_int(out, "code", code);
    json_put_text(out, "message", message);
    return out;
}

char *mcp_error_reply(const struct json *id, enum mcp_error code, const char *message)
{
    return end_message(begin_error(id, code, message));
}

static void put_identity(struct json_out *out, const char *key)
{
    json_open_object(out, key);
    json_put_text(out, "name", "kern-sandbox");
    json_put_text(out, "version", KERN_VERSION);
    json_close_object(out);
}

static void put_capabilities(struct json_out *out)
{
    json_open_object(out, "capabilities");
    json_open_object(out, "tools");
    json_close_object(out);
    json_close_object(out);
}

static void put_revisions(struct json_out *out, const char *key)
{
    json_open_array(out, key);
    for (size_t i = MCP_REVISIONS; i-- > 0;)
        json_put_text(out, NULL, revisions[i]);
    json_close_array(out);
}

/* A client's cache may outlive this process, and the next may have other settings. */
static void put_no_caching(struct json_out *out)
{
    json_put_int(out, "ttlMs", 0);
    json_put_text(out, "cacheScope", "private");
}

static struct json_out *begin_result(const struct mcp_request *request)
{
    struct json_out *out = begin_message();
    json_put_value(out, "id", request->id);
    json_open_object(out, "result");
    if (request->revision >= MCP_2026_07_28) {
        json_put_text(out, "resultType", "complete");
        json_open_object(out, "_meta");
        put_identity(out, META("serverInfo"));
        json_close_object(out);
    }
    return out;
}

struct json_out *mcp_content_begin(const struct mcp_request *call)
{
    struct json_out *out = begin_result(call);
    json_open_array(out, "content");
    return out;
}

void mcp_content_image(struct json_out *out, const char *mime, const char *base64)
{
    json_open_object(out, NULL);
    json_put_text(out, "type", "image");
    json_put_text(out, "mimeType", mime);
    json_put_text(out, "data", base64);
    json_close_object(out);
}

char *mcp_content_end(struct json_out *out, const char *text, bool failed)
{
    json_open_object(out, NULL);
    json_put_text(out, "type", "text");
    json_put_text(out, "text", text);
    json_close_object(out);
    json_close_array(out);
    json_put_bool(out, "isError", failed);
    return end_message(out);
}

char *mcp_bad_arguments(const struct mcp_request *call, const char *message)
{
    if (call->revision < MCP_2025_11_25)
        return mcp_error_reply(call->id, MCP_INVALID_PARAMS, message);
    return mcp_content_end(mcp_content_begin(call), message, true);
}

char *mcp_progress(const struct mcp_request *call, int64_t progress, const char *message)
{
    struct json_out *out = begin_message();
    json_put_text(out, "method", "notifications/progress");
    json_open_object(out, "params");
    json_put_value(out, "progressToken", call->progress_token);
    json_put_int(out, "progress", progress);
    if (call->revision >= MCP_2025_03_26)
        json_put_text(out, "message", message);
    return end_message(out);
}

static char *initialize(struct mcp_peer *peer, const struct json *params, struct mcp_request *request)
{
    enum mcp_revision asked = find_revision(json_get_text(params, "protocolVersion"));
    request->revision = peer->revision = asked < MCP_2025_11_25 ? asked : MCP_2025_11_25;
    struct json_out *out = begin_result(request);
    json_put_text(out, "protocolVersion", revisions[peer->revision]);
    put_capabilities(out);
    put_identity(out, "serverInfo");
    return end_message(out);
}

static char *discover(struct mcp_request *request)
{
    request->revision = MCP_2026_07_28;
    struct json_out *out = begin_result(request);
    put_revisions(out, "supportedVersions");
    put_capabilities(out);
    put_no_caching(out);
    return end_message(out);
}

static char *list_tools(const struct mcp_peer *peer, const struct json *params, struct mcp_request *request)
{
    const char *cursor = json_get_text(params, "cursor");
    if (cursor && *cursor)
        return mcp_error_reply(request->id, MCP_INVALID_PARAMS, "unknown cursor: the tools come on one page");
    request->kind = MCP_LISTED;
    struct json_out *out = begin_result(request);
    mcp_tools_put(out, request->revision, peer);
    if (request->revision >= MCP_2026_07_28)
        put_no_caching(out);
    return end_message(out);
}

static char *call_tool(const struct mcp_peer *peer, const struct json *params, struct mcp_request *request)
{
    const struct json *token = json_get(json_get(params, "_meta"), "progressToken");
    request->progress_token = is_id(token) ? token : NULL;
    request->arguments = json_get(params, "arguments");
    if (mcp_tool_find(peer, json_get_text(params, "name"), &request->tool) < 0)
        return mcp_error_reply(request->id, MCP_INVALID_PARAMS, last_error());
    if (request->arguments && request->arguments->type != JSON_NULL && !is_object(request->arguments))
        return mcp_error_reply(request->id, MCP_INVALID_PARAMS, "arguments must be an object");
    if (mcp_tool_check(request->tool, request->arguments) < 0)
        return mcp_bad_arguments(request, last_error());
    request->kind = MCP_CALL;
    return NULL;
}

/* Where there is no handshake, each request names its revision. Returns a reply if that fails. */
static char *take_revision(const struct json *meta, struct mcp_request *request)
{
    const struct json *version = json_get(meta, META("protocolVersion"));
    if (!version)
        return NULL;
    if (version->type != JSON_STRING)
        return mcp_error_reply(request->id, MCP_INVALID_PARAMS, META("protocolVersion") " must be a string");
    enum mcp_revision revision = find_revision(json_text(version));
    if (revision == MCP_REVISIONS) {
        struct json_out *out = begin_error(request->id, MCP_UNKNOWN_VERSION, "unsupported protocol version");
        json_open_object(out, "data");
        put_revisions(out, "supported");
        json_put_value(out, "requested", version);
        json_close_object(out);
        return end_message(out);
    }
    if (revision >= MCP_2026_07_28 && !is_object(json_get(meta, META("clientCapabilities"))))
        return mcp_error_reply(request->id, MCP_INVALID_PARAMS, "_meta lacks " META("clientCapabilities"));
    request->revision = revision;
    return NULL;
}

static char *answer(struct mcp_peer *peer, const char *method, const struct json *params,
                    struct mcp_request *request)
{
    if (params && params->type != JSON_NULL && !is_object(params))
        return mcp_error_reply(request->id, MCP_INVALID_PARAMS, "params must be an object");
    char *refusal = take_revision(json_get(params, "_meta"), request);
    if (refusal)
        return refusal;
    if (str_is(method, "tools/call"))
        return call_tool(peer, params, request);
    if (str_is(method, "tools/list"))
        return list_tools(peer, params, request);
    if (str_is(method, "ping"))
        return end_message(begin_result(request));
    if (str_is(method, "initialize"))
        return initialize(peer, params, request);
    if (str_is(method, "server/discover"))
        return discover(request);
    scoped_str name = model_phrase(method, 80);
    scoped_str message = xasprintf("unknown method '%s'; this server has only tools", name);
    return mcp_error_reply(request->id, MCP_NO_METHOD, message);
}

char *mcp_receive(struct mcp_peer *peer, const struct json *message, struct mcp_request *request)
{
    const struct json *id = json_get(message, "id"), *params = json_get(message, "params");
    const char *method = json_get_text(message, "method");
    *request =
        (struct mcp_request){.kind = MCP_IGNORED, .revision = peer->revision, .id = is_id(id) ? id : NULL};
    if (method && !id) {
        id = json_get(params, "requestId");
        if (str_is(method, "notifications/cancelled") && is_id(id))
            *request = (struct mcp_request){.kind = MCP_CANCEL, .id = id};
        return NULL;
    }
    /* To answer a response could start an exchange of errors that never ends. */
    if (!method && (json_get(message, "result") || json_get(message, "error")))
        return NULL;
    request->kind = MCP_ANSWERED;
    if (!method || !request->id || !str_is(json_get_text(message, "jsonrpc"), "2.0"))
        return mcp_error_reply(
            request->id, MCP_INVALID_REQUEST,
            "a request is an object with \"jsonrpc\":\"2.0\", a method, and a string or number as id");
    return answer(peer, method, params, request);
}
