/* The first byte says how much each read gets. However the input is split, the lines are the same. */
#include "base/lines.h"

#include "base/fd.h"
#include "fuzz.h"

enum {
    LIMIT = 20
};

static void note_line(struct buf *seen, const char *line, size_t len)
{
    buf_add(seen, len > LIMIT ? "too long" : line, len > LIMIT ? strlen("too long") : len);
    buf_add(seen, "\n", 1);
}

static void split_plainly(struct buf *seen, const char *text, const char *end)
{
    for (const char *stop; text < end; text = stop + 1) {
        stop = memchr(text, '\n', (size_t)(end - text));
        stop = stop ? stop : end;
        const char *content = text + (str_after(text, "\xef\xbb\xbf") ? 3 : 0);
        if (stop - text > LIMIT || content + strspn(content, " \t\r") != stop)
            note_line(seen, text, (size_t)(stop - text));
    }
}

void fuzz_one(const char *text, size_t len)
{
    int ends[2];
    if (!len || pipe2(ends, O_CLOEXEC) < 0)
        return;
    scoped_fd from = ends[0];
    scoped_fd to = ends[1];
    scoped_buf seen = {0}, expected = {0};
    size_t step = 1 + (unsigned char)text[0], at = 1, line_len = 0;
    struct line_reader reader = {.fd = from, .limit = LIMIT};
    char *line = NULL;
    for (enum line_status status; (status = line_next(&reader, &line, &line_len)) != LINE_END;) {
        if (status != LINE_NONE) {
            REQUIRE(status == LINE_TOO_LONG || (line_len <= LIMIT && !line[line_len]));
            note_line(&seen, line, status == LINE_READY ? line_len : LIMIT + 1);
            continue;
        }
        REQUIRE(reader.pending.len <= LIMIT);
        size_t count = len - at < step ? len - at : step;
        if (!count || write_all(to, text + at, count) < 0)
            fd_drop(&to);
        at += count;
        line_fill(&reader);
    }
    split_plainly(&expected, text + 1, text + len);
    REQUIRE(seen.len == expected.len && (!seen.len || memcmp(seen.data, expected.data, seen.len) == 0));
    buf_free(&reader.pending);
}
