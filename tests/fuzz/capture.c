/* The first two bytes are the limit and the size of each piece. The rest is a program's output. */
#include "protocol/capture.h"

#include "base/base64.h"
#include "fuzz.h"

struct output {
    const char *text;
    size_t len, limit, step;
};

/* Returns the events. */
static struct json *pass(struct output output, bool is_live, bool *cut)
{
    struct events events = {.writer = &(struct line_writer){0}};
    struct capture capture = capture_new("stdout", (int64_t)output.limit);
    capture.is_live = is_live;
    for (size_t from = 0; from < output.len; from += output.step)
        capture_add(&capture, &events, output.text + from,
                    output.len - from < output.step ? output.len - from : output.step);
    *cut = capture_end(&capture, &events);
    scoped_buf said = events.writer->queue;
    return parse_lines(&said);
}

/* Each piece that lacks that mark is the very bytes at its place. Returns how many they have. */
static size_t require_in_place(struct output output, const struct json *pieces, const char *left_out,
                               bool is_whole)
{
    size_t at = 0, sent = 0;
    json_each (piece, pieces) {
        const struct json *plain = json_get(piece, "text"), *encoded = json_get(piece, "base64");
        scoped_buf bytes = {0};
        if (json_get(piece, left_out))
            continue;
        if (plain)
            buf_add(&bytes, plain->text, plain->len);
        REQUIRE(plain || base64_decode(&bytes, encoded->text, encoded->len) == 0);
        REQUIRE(plain || !is_whole || !is_utf8(output.text, output.len));
        at += json_get(piece, "skipped") ? (size_t)json_get_count(piece, "skipped") : 0;
        REQUIRE(at + bytes.len <= output.len && memcmp(output.text + at, bytes.data, bytes.len) == 0);
        at += bytes.len;
        sent += bytes.len;
    }
    return sent;
}

void fuzz_one(const char *text, size_t len)
{
    if (len < 2)
        return;
    struct output output = {text + 2, len - 2, (unsigned char)text[0], 1 + (unsigned char)text[1] % 32};
    for (int is_live = 0; is_live < 2; is_live++) {
        bool cut;
        scoped_json pieces = pass(output, is_live, &cut);
        size_t kept = require_in_place(output, pieces, "passing", !cut);
        REQUIRE(kept <= output.limit && cut == (kept < output.len) && cut == (output.len > output.limit));
        REQUIRE(!is_live || require_in_place(output, pieces, "repeated", false) == output.len);
    }
}
