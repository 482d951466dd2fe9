/* The first byte says how much each read gets. However the input is split, each line comes out as json_parse
 * reads it whole. */
#include "protocol/scanner.h"

#include <sys/param.h>

#include "base/base64.h"
#include "base/fd.h"
#include "fuzz.h"

static bool same_bytes(const struct buf *a, const struct buf *b)
{
    return a->len == b->len && (!a->len || memcmp(a->data, b->data, a->len) == 0);
}

static bool same_tree(const struct json *a, const struct json *b)
{
    for (; a && b; a = a->next, b = b->next)
        if (a->type != b->type || !same_text(a->key, b->key) || a->len != b->len ||
            (a->len && memcmp(a->text, b->text, a->len) != 0) || !same_tree(a->first, b->first))
            return false;
    return !a && !b;
}

/* A piece ends with its padding, and is base64 on its own. */
static bool decode_pieces(struct buf *into, const char *text, size_t len)
{
    for (size_t at = 0, end; at < len; at = end) {
        const char *padding = memchr(text + at, '=', len - at);
        end = padding ? (size_t)(padding - text) + strspn(padding, "= \t\r\n") : len;
        if (base64_decode(into, text + at, end - at) < 0)
            return false;
    }
    return true;
}

static struct buf drain(struct spool *spool)
{
    int ends[2];
    struct buf bytes = {0};
    REQUIRE(pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0);
    for (bool more = true; more; read_all(ends[0], &bytes, SIZE_MAX))
        more = spool_feed(spool, ends[1]);
    close(ends[0]);
    close(ends[1]);
    return bytes;
}

static void compare(struct scanned_line *line, const char *text, size_t len)
{
    scoped_json whole = json_parse(text, len);
    if (!whole || whole->type != JSON_OBJECT) {
        REQUIRE(line->complaint && !line->tree);
        return;
    }
    scoped_buf code = {0}, input = {0}, fed = drain(&line->input);
    bool good = true;
    for (struct json *item = whole->first; item; item = item->next) {
        if (item->type != JSON_STRING)
            continue;
        if (str_is(item->key, "code") || str_is(item->key, "stdin"))
            buf_add(str_is(item->key, "code") ? &code : &input, item->text, item->len);
        else if (str_is(item->key, "stdin_base64"))
            good &= decode_pieces(&input, item->text, item->len);
        else
            continue;
        item->len = 0;
    }
    REQUIRE(same_tree(line->tree, whole) && good == !line->complaint);
    REQUIRE(!good ||
            (!line->code.data == !code.data && same_bytes(&line->code, &code) && same_bytes(&fed, &input)));
}

/* Moves `at` past the next line that is not blank, and returns its start, or NULL. */
static const char *next_line(const char **at, const char *end, size_t *len)
{
    while (*at < end) {
        const char *start = *at, *newline = memchr(start, '\n', (size_t)(end - start));
        const char *content = start + (str_after(start, "\xef\xbb\xbf") ? 3 : 0),
                   *stop = newline ? newline : end;
        *at = stop + (newline != NULL);
        *len = (size_t)(stop - start);
        if (content + strspn(content, " \t\r") != stop)
            return start;
    }
    return NULL;
}

void fuzz_one(const char *text, size_t len)
{
    int ends[2];
    if (!len || pipe2(ends, O_CLOEXEC) < 0)
        return;
    scoped_fd from = ends[0];
    scoped_fd to = ends[1];
    size_t step = 1 + (unsigned char)text[0], sent = 1, line_len = 0;
    const char *unseen = text + 1;
    struct scanner *scanner = scanner_new(from);
    struct scanned_line line;
    for (enum line_status status; (status = scanner_next(scanner, &line)) != LINE_END;) {
        if (status == LINE_READY) {
            const char *start = next_line(&unseen, text + len, &line_len);
            REQUIRE(start);
            compare(&line, start, line_len);
            scanned_line_free(&line);
            continue;
        }
        size_t count = MIN(len - sent, step);
        if (!count || write_all(to, text + sent, count) < 0)
            fd_drop(&to);
        sent += count;
        scanner_fill(scanner);
    }
    REQUIRE(!next_line(&unseen, text + len, &line_len));
    scanner_free(scanner);
}
