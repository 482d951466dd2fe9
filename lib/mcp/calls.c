#include "mcp/calls.h"

#include <errno.h>

#include "base/clock.h"

enum {
    CALLS_MAX = 1000,
    VALUES_MAX = 100000, /* in a line; a tree takes many times the room of its text */
    BYTES_MAX = 256 << 20,
};

/* A line lasts until all that it asked for is answered. A batch's replies go out together. */
struct envelope {
    struct json *message;
    size_t bytes, users;
    struct buf batch_replies;
};

static void post(struct calls *calls, struct envelope *envelope, char *reply)
{
    struct buf *replies = &envelope->batch_replies;
    if (!reply)
        return;
    if (envelope->message->type != JSON_ARRAY) {
        line_queue(&calls->replies, reply);
        return;
    }
    buf_add(replies, replies->len ? "," : "[", 1);
    buf_add(replies, reply, strlen(reply) - 1);
    free(reply);
}

static void release(struct calls *calls, struct envelope *envelope)
{
    if (--envelope->users)
        return;
    if (envelope->batch_replies.len) {
        buf_printf(&envelope->batch_replies, "]\n");
        line_queue(&calls->replies, envelope->batch_replies.data);
    }
    calls->bytes -= envelope->bytes;
    json_free(envelope->message);
    free(envelope);
}

static struct call **place_of(struct calls *calls, const struct call *call)
{
    struct call **place = &calls->first;
    while (*place != call)
        place = &(*place)->next;
    return place;
}

void calls_finish(struct calls *calls, struct call *call, char *reply)
{
    *place_of(calls, call) = call->next;
    calls->count--;
    post(calls, call->envelope, reply);
    release(calls, call->envelope);
    free(call->errand.remark);
    free(call);
}

static void cancel(struct calls *calls, const struct json *id)
{
    struct call *call = calls->first;
    while (call && !mcp_same_id(call->request.id, id))
        call = call->next;
    if (call && call->started)
        calls->on_cancel(calls, call);
    if (call)
        calls_finish(calls, call, NULL);
}

static void take_message(struct calls *calls, struct envelope *envelope, const struct json *message)
{
    struct mcp_request request;
    post(calls, envelope, mcp_receive(&calls->peer, message, &request));
    calls->listed |= request.kind == MCP_LISTED;
    if (request.kind == MCP_CANCEL)
        cancel(calls, request.id);
    if (request.kind != MCP_CALL)
        return;
    if (calls->count == CALLS_MAX || calls->bytes > BYTES_MAX) {
        post(calls, envelope,
             mcp_error_reply(request.id, MCP_INTERNAL_ERROR,
                             "too many calls are waiting; wait for their replies"));
        return;
    }
    struct call *call = xcalloc(1, sizeof *call);
    *call = (struct call){.request = request, .envelope = envelope, .came = now()};
    *place_of(calls, NULL) = call;
    calls->count++;
    envelope->users++;
}

static const char *batch_fault(const struct calls *calls, const struct json *batch)
{
    size_t count = 0;
    json_each (message, batch)
        count++;
    if (calls->peer.revision != MCP_2025_03_26)
        return "only revision 2025-03-26 has batches; send one message a line";
    return count && count <= CALLS_MAX ? NULL : "a batch holds from 1 to 1000 messages";
}

/* Answers a line that cannot be read, and returns NULL for it. */
static struct json *parse_line(struct calls *calls, const char *line, size_t len)
{
    struct json_parser *parser = json_parser_new(VALUES_MAX);
    if (json_parser_add(parser, line, len) == 0 && json_parser_finish(parser) == 0)
        return json_parser_end(parser);
    bool too_many = errno == E2BIG;
    scoped_json start = json_parser_end(parser);
    if (!too_many) {
        line_queue(&calls->replies, mcp_error_reply(NULL, MCP_PARSE_ERROR, last_error()));
        return NULL;
    }
    const struct json *id = json_get(start, "id");
    scoped_str message = xasprintf(
        "the line has more than %d JSON values, and was skipped; send bulk data as a string", VALUES_MAX);
    line_queue(&calls->replies, mcp_error_reply(id && id->text ? id : NULL, MCP_INVALID_REQUEST, message));
    return NULL;
}

void calls_receive(struct calls *calls, const char *line, size_t len)
{
    struct json *parsed = parse_line(calls, line, len);
    if (!parsed)
        return;
    const char *fault = parsed->type == JSON_ARRAY ? batch_fault(calls, parsed) : NULL;
    if (fault) {
        line_queue(&calls->replies, mcp_error_reply(NULL, MCP_INVALID_REQUEST, fault));
        json_free(parsed);
        return;
    }
    struct envelope *envelope = xcalloc(1, sizeof *envelope);
    *envelope = (struct envelope){.message = parsed, .bytes = json_weight(parsed), .users = 1};
    calls->bytes += envelope->bytes;
    if (parsed->type != JSON_ARRAY)
        take_message(calls, envelope, parsed);
    else
        json_each (message, parsed)
            take_message(calls, envelope, message);
    release(calls, envelope);
}
