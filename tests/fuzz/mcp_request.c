/* The input is a client's lines. */
#include "fuzz.h"
#include "mcp/calls.h"
#include "mcp/tools.h"

static void require_reply(const struct json *reply)
{
    const struct json *id = json_get(reply, "id"), *error = json_get(reply, "error");
    REQUIRE(str_is(json_get_text(reply, "jsonrpc"), "2.0") && !error != !json_get(reply, "result"));
    REQUIRE(error ? json_get_text(error, "message") && json_get(error, "code") : id && id->text);
    REQUIRE(!id || id->text || id->type == JSON_NULL);
}

void fuzz_one(const char *text, size_t len)
{
    struct calls calls = {.peer = {MCP_2025_03_26, "A sandbox.", .has_draft = true, .lasts = true}};
    size_t lines = 0;
    for (const char *end = text + len, *stop; text < end; text = stop + 1, lines++) {
        stop = memchr(text, '\n', (size_t)(end - text));
        stop = stop ? stop : end;
        calls_receive(&calls, text, (size_t)(stop - text));
    }
    while (calls.first) {
        const struct mcp_request *call = &calls.first->request;
        /* The tools take these on trust. */
        const char *needed = call->tool == TOOL_RUN_CODE        ? "code"
                             : call->tool == TOOL_WRITE_FILE    ? "content"
                             : call->tool == TOOL_START_PROCESS ? "command"
                                                                : NULL;
        REQUIRE(!needed || json_get(call->arguments, needed)->type == JSON_STRING);
        REQUIRE(call->tool == TOOL_RUN_CODE || call->tool == TOOL_LIST_FILES ||
                call->tool == TOOL_SHOW_CHANGES || mcp_is_process_tool(call->tool) ||
                json_get_text(call->arguments, "path"));
        REQUIRE((call->tool != TOOL_WRITE_PROCESS && call->tool != TOOL_STOP_PROCESS) ||
                mcp_whole(json_get(call->arguments, "process")) > 0);
        REQUIRE(call->tool != TOOL_GET_URL || mcp_whole(json_get(call->arguments, "port")) > 0);
        calls_finish(&calls, calls.first, mcp_content_end(mcp_content_begin(call), "done", false));
    }
    REQUIRE(!calls.count && !calls.bytes);
    scoped_buf said = calls.replies.queue;
    scoped_json replies = parse_lines(&said);
    json_each (reply, replies) {
        REQUIRE(lines--);
        if (reply->type != JSON_ARRAY)
            require_reply(reply);
        else
            json_each (part, reply)
                require_reply(part);
    }
}
