/* The first two bytes are the limit and the size of each piece. The rest is a program's output. */
#include "cell/capture.h"

#include "base/base64.h"
#include "fuzz.h"

void fuzz_one(const char *text, size_t len)
{
    if (len < 2)
        return;
    size_t limit = (unsigned char)text[0], step = 1 + (unsigned char)text[1] % 32, at = 0, sent = 0;
    text += 2;
    len -= 2;
    struct events events = {.writer = &(struct line_writer){0}};
    struct capture capture = capture_new("stdout", (int64_t)limit);
    for (size_t from = 0; from < len; from += step)
        capture_add(&capture, &events, text + from, len - from < step ? len - from : step);
    bool cut = capture_end(&capture, &events);

    /* Each piece is the very bytes at its place. */
    scoped_buf said = events.writer->queue;
    scoped_json pieces = parse_lines(&said);
    json_each (piece, pieces) {
        const struct json *plain = json_get(piece, "text"), *encoded = json_get(piece, "base64");
        scoped_buf bytes = {0};
        if (plain)
            buf_add(&bytes, plain->text, plain->len);
        REQUIRE(plain || base64_decode(&bytes, encoded->text, encoded->len) == 0);
        REQUIRE(plain || cut || !is_utf8(text, len));
        at += json_get(piece, "skipped") ? (size_t)json_get_count(piece, "skipped") : 0;
        REQUIRE(at + bytes.len <= len && memcmp(text + at, bytes.data, bytes.len) == 0);
        at += bytes.len;
        sent += bytes.len;
    }
    REQUIRE(sent <= limit && cut == (sent < len) && cut == (len > limit));
}
