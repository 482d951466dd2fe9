/* The input is a runner's packets, parted by "|". One that starts with "!" has another cell's token. */
#include "fuzz.h"
#include "protocol/claims.h"
#include "protocol/tool_calls.h"

#define TOKEN "0123456789abcdef"
#define TOOLS "{\"f\":{}}"

static struct buf hear(const char *text, const char *end, bool with_strangers)
{
    struct claims claims = {.reader.token = TOKEN};
    struct events events = {.writer = &(struct line_writer){0}};
    scoped_json offered = json_parse(TOOLS, strlen(TOOLS));
    struct tool_calls calls = {.offered = offered};
    struct frame_writer to_box = {0};
    for (const char *stop; text < end; text = stop + 1) {
        stop = memchr(text, '|', (size_t)(end - text));
        stop = stop ? stop : end;
        if (*text == '!' && !with_strangers)
            continue;
        scoped_buf packet = {0};
        buf_add(&packet, *text == '!' ? "0123456789abcdeF" : TOKEN, TOKEN_LEN);
        buf_add(&packet, text + (*text == '!'), (size_t)(stop - text) - (*text == '!'));
        int kind = frame_take(&claims.reader, packet.data, packet.len);
        if (kind == FRAME_TOOL_CALL)
            tool_calls_take(&calls, frame_fields(&claims.reader), &to_box);
        else if (kind)
            claims_take(&claims, kind, &events, NULL);
        frame_writer_free(&to_box);
        tool_calls_start(&calls, &events, &to_box);
        tool_calls_fail(&calls, "no", &to_box);
    }
    REQUIRE(claims.exit_code >= 0 && claims.exit_code <= 255);
    struct json_out *out = event_begin(&events, "end");
    json_put_int(out, "exit_code", claims.done ? claims.exit_code : -1);
    claims_put_error(&claims, out);
    event_end(&events, out);
    claims_free(&claims);
    frame_writer_free(&to_box);
    return events.writer->queue;
}

/* Each tool call of a process has a new number, near the start of its line. */
static bool is_same_but_for_numbering(const char *a, const char *b)
{
    static const char start[] = "{\"event\":\"tool_call\",\"call\":";
    for (size_t len; *a && *b; a += len, b += len) {
        if (str_after(a, start) && str_after(b, start)) {
            a = strchr(str_after(a, start), ',');
            b = strchr(str_after(b, start), ',');
        }
        if (strncmp(a, b, len = strcspn(a, "\n") + 1) != 0)
            return false;
    }
    return *a == *b;
}

void fuzz_one(const char *text, size_t len)
{
    scoped_buf heard = hear(text, text + len, true), alone = hear(text, text + len, false);
    REQUIRE(is_same_but_for_numbering(heard.data, alone.data));
    /* A runner can cause calls of the one tool, results of strings by MIME type, and no other event. */
    scoped_json events = parse_lines(&heard);
    json_each (event, events) {
        if (str_is(json_get_text(event, "event"), "tool_call")) {
            REQUIRE(str_is(json_get_text(event, "name"), "f") &&
                    json_get(event, "args")->type == JSON_ARRAY &&
                    json_get(event, "kwargs")->type == JSON_OBJECT && !json_get(event, "kwargs")->next);
            continue;
        }
        REQUIRE(str_is(json_get_text(event, "event"), event->next ? "result" : "end"));
        const struct json *data = json_get(event, "data");
        json_each (value, data)
            REQUIRE(value->type == JSON_STRING && matches(value->key, "^[a-zA-Z0-9/.+_-]+$") &&
                    json_get(data, value->key) == value);
    }
}
