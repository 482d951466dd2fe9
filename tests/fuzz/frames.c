/* The input is a runner's packets, parted by "|". One that starts with "!" has another cell's token. */
#include "cell/claims.h"
#include "fuzz.h"

#define TOKEN "0123456789abcdef"

static struct buf hear(const char *text, const char *end, bool with_strangers)
{
    struct claims claims = {.reader.token = TOKEN};
    struct events events = {.writer = &(struct line_writer){0}};
    for (const char *stop; text < end; text = stop + 1) {
        stop = memchr(text, '|', (size_t)(end - text));
        stop = stop ? stop : end;
        if (*text == '!' && !with_strangers)
            continue;
        scoped_buf packet = {0};
        buf_add(&packet, *text == '!' ? "0123456789abcdeF" : TOKEN, TOKEN_LEN);
        buf_add(&packet, text + (*text == '!'), (size_t)(stop - text) - (*text == '!'));
        int kind = frame_take(&claims.reader, packet.data, packet.len);
        if (kind)
            claims_take(&claims, kind, &events, NULL);
    }
    REQUIRE(claims.exit_code >= 0 && claims.exit_code <= 255);
    struct json_out *out = event_begin(&events, "end");
    json_put_int(out, "exit_code", claims.done ? claims.exit_code : -1);
    claims_put_error(&claims, out);
    event_end(&events, out);
    claims_free(&claims);
    return events.writer->queue;
}

void fuzz_one(const char *text, size_t len)
{
    scoped_buf heard = hear(text, text + len, true), alone = hear(text, text + len, false);
    REQUIRE(str_is(heard.data, alone.data));
    /* A runner can cause results, of strings by MIME type, and no other event. */
    scoped_json events = parse_lines(&heard);
    json_each (event, events) {
        REQUIRE(str_is(json_get_text(event, "event"), event->next ? "result" : "end"));
        const struct json *data = json_get(event, "data");
        json_each (value, data)
            REQUIRE(value->type == JSON_STRING && matches(value->key, "^[a-zA-Z0-9/.+_-]+$") &&
                    json_get(data, value->key) == value);
    }
}
