#include "text/model_excerpt.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/utf8.h"

enum {
    LINE_HELD = 4096, /* bytes of a line that a carriage return can still wipe */
    SNAP = 200,       /* how many bytes a cut may move to fall between two lines */
    REPLACEMENT = 0xfffd,
};

/* Every line that kern writes is a bracket and then one of these words, or "...". */
static const char *const marker_words[] = {"exit",   "exited", "sandbox", "stdout", "stderr",
                                           "result", "files",  "from",    NULL};

static bool continues(char byte)
{
    return (byte & 0xc0) == 0x80;
}

size_t chars_in(const char *text, size_t len)
{
    size_t count = 0;
    for (size_t i = 0; i < len; i++)
        count += !continues(text[i]);
    return count;
}

size_t chars_span(const char *text, size_t len, size_t count)
{
    size_t at = 0;
    while (at < len && (continues(text[at]) || count--))
        at++;
    return at;
}

/* Takes one character, or one byte that belongs to none. */
static uint32_t take_point(const char **text, const char *end)
{
    unsigned char lead = (unsigned char)**text;
    size_t len = lead < 0x80 ? 1 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (len > (size_t)(end - *text) || utf8_valid(*text, len) < len) {
        ++*text;
        return REPLACEMENT;
    }
    uint32_t point = len == 1 ? lead : lead & (0x7fU >> len);
    for (size_t i = 1; i < len; i++)
        point = point << 6 | ((unsigned char)(*text)[i] & 0x3fU);
    *text += len;
    return point;
}

static void add_point(struct buf *into, uint32_t point, const char *bytes, const char *end)
{
    buf_add(into, point == REPLACEMENT ? "\xef\xbf\xbd" : bytes,
            point == REPLACEMENT ? 3 : (size_t)(end - bytes));
}

static bool within(uint32_t point, uint32_t first, uint32_t last)
{
    return point >= first && point <= last;
}

static bool breaks_line(uint32_t point)
{
    return within(point, '\n', '\f') || point == 0x85 || within(point, 0x2028, 0x2029);
}

/* Controls, what reorders text, and the tag characters, which a model reads and its user cannot see. */
static bool is_hidden(uint32_t point)
{
    return (point < ' ' && point != '\t') || within(point, 0x7f, 0x9f) || within(point, 0x202a, 0x202e) ||
           within(point, 0x2066, 0x2069) || point == 0xfeff || within(point, 0xe0000, 0xe007f);
}

static bool has_no_width(uint32_t point)
{
    return point == 0xad || within(point, 0x300, 0x36f) || point == 0x61c || point == 0x180e ||
           within(point, 0x200b, 0x200f) || within(point, 0x2060, 0x206f) || within(point, 0xfe00, 0xfe0f) ||
           within(point, 0xe0100, 0xe01ef);
}

static bool is_space(uint32_t point)
{
    return point == ' ' || point == '\t' || point == 0xa0 || point == 0x1680 ||
           within(point, 0x2000, 0x200a) || point == 0x202f || point == 0x205f || point == 0x2800 ||
           point == 0x3000 || point == 0x3164;
}

/* The start of a line as it looks: lower-case ASCII, with '?' for a character that may resemble any, and
 * without the spaces around an opening bracket. Returns whether the line was long enough to fill `look`. */
static bool line_look(const struct buf *line, char *look, size_t size)
{
    size_t len = 0;
    for (const char *at = line->data, *end = at + line->len; at < end && len < size - 1;) {
        uint32_t point = take_point(&at, end);
        if (has_no_width(point) || (len < 2 && is_space(point)))
            continue;
        point -= within(point, 0xff01, 0xff5e) ? 0xfee0 : 0; /* the full-width forms */
        look[len++] = (char)(is_space(point)   ? ' '
                             : point == 0x2026 ? '.'
                             : point < 0x80    ? tolower((int)point)
                                               : '?');
        if (look[0] != '[')
            return true;
    }
    return len == size - 1;
}

static bool looks_like(const char *look, const char *word)
{
    size_t same = 0;
    for (; *word; look++, word++) {
        if (*look != *word && *look != '?')
            return false;
        same += *look == *word;
    }
    return same && !isalnum((unsigned char)*look) && *look != '_';
}

/* A line that is not `whole` yet, and is all padding so far, is taken for an imitation. */
static bool imitates_marker(const struct buf *line, bool whole)
{
    char look[12] = "";
    if (!line_look(line, look, sizeof look) && !whole)
        return true;
    if (look[0] != '[')
        return false;
    for (const char *const *word = marker_words; *word; word++)
        if (looks_like(look + 1, *word))
            return true;
    return str_after(look, "[... ") || str_after(look, "[. ");
}

static void keep(struct excerpt *excerpt, const char *text, size_t len)
{
    struct buf *kept = &excerpt->kept;
    buf_add(kept, text, len);
    /* Each end holds `limit` characters of any width, so the seam is never written. */
    size_t end = 4 * excerpt->limit + 8;
    if (kept->len < 4 * end)
        return;
    size_t from = end, to = kept->len - end;
    while (continues(kept->data[from]))
        from++;
    while (continues(kept->data[to]))
        to++;
    excerpt->dropped += chars_in(kept->data + from, to - from);
    memmove(kept->data + from, kept->data + to, kept->len - to + 1);
    kept->len -= to - from;
}

static void keep_line(struct excerpt *excerpt, bool whole)
{
    if (!excerpt->line.len)
        return;
    const char *label = excerpt->is_file ? "[from the file] " : "[from the code] ";
    if (!excerpt->mid_line && imitates_marker(&excerpt->line, whole))
        keep(excerpt, label, strlen(label));
    keep(excerpt, excerpt->line.data, excerpt->line.len);
    excerpt->line.len = 0;
    excerpt->mid_line = true;
}

static void end_line(struct excerpt *excerpt)
{
    keep_line(excerpt, true);
    keep(excerpt, "\n", 1);
    excerpt->mid_line = excerpt->returned = false;
}

/* A progress bar redraws its line, and only the last drawing matters. */
static void before_text(struct excerpt *excerpt)
{
    if (excerpt->returned && (excerpt->mid_line || excerpt->is_file))
        end_line(excerpt);
    if (excerpt->returned)
        excerpt->line.len = 0;
    excerpt->returned = false;
    if (excerpt->line.len >= LINE_HELD)
        keep_line(excerpt, false);
}

/* ECMA-48. Returns whether the character is part of a sequence. None reaches past the end of its line, so one
 * that is never finished hides little. */
static bool in_escape(enum escape *state, uint32_t point)
{
    enum escape was = *state;
    *state = ESCAPE_NONE;
    if (point == 0x1b)
        *state = ESCAPE_BEGUN;
    else if (point == 0x9b || (was == ESCAPE_BEGUN && point == '[') ||
             (was == ESCAPE_CONTROL && within(point, ' ', '?')))
        *state = ESCAPE_CONTROL;
    else if (point == 0x9d ||
             (was == ESCAPE_BEGUN && within(point, 'P', '_') && strchr("]PX^_", (int)point)) ||
             (was == ESCAPE_STRING && point != '\a' && point != 0x9c && point != '\n'))
        *state = ESCAPE_STRING;
    else if ((was == ESCAPE_BEGUN || was == ESCAPE_CODES) && within(point, ' ', '/'))
        *state = ESCAPE_CODES;
    return *state || (was && within(point, '0', '~'));
}

static void add_characters(struct excerpt *excerpt, const char *at, const char *end)
{
    struct buf *line = &excerpt->line;
    while (at < end) {
        const char *start = at;
        while (!excerpt->escape && at < end && at - start < LINE_HELD && *at >= ' ' && *at <= '~')
            at++;
        uint32_t point = at > start ? ' ' : take_point(&at, end);
        if (in_escape(&excerpt->escape, point))
            continue;
        if (breaks_line(point)) {
            end_line(excerpt);
        } else if (point == '\r') {
            excerpt->returned = true;
        } else if (point == '\b' && !excerpt->is_file) {
            while (line->len && continues(line->data[--line->len]))
                ;
        } else if (!is_hidden(point)) {
            before_text(excerpt);
            add_point(line, point, start, at);
        }
    }
}

void excerpt_add(struct excerpt *excerpt, const char *data, size_t len)
{
    scoped_buf joined = excerpt->unfinished;
    excerpt->unfinished = (struct buf){0};
    if (joined.len) {
        buf_add(&joined, data, len);
        data = joined.data;
        len = joined.len;
    }
    size_t held = utf8_unfinished(data, len);
    add_characters(excerpt, data, data + len - held);
    if (held)
        buf_add(&excerpt->unfinished, data + len - held, held);
}

void excerpt_end(struct excerpt *excerpt)
{
    struct buf *unfinished = &excerpt->unfinished;
    if (unfinished->len)
        add_characters(excerpt, unfinished->data, unfinished->data + unfinished->len);
    unfinished->len = 0;
    excerpt->escape = ESCAPE_NONE;
    keep_line(excerpt, true);
}

void excerpt_mark(struct excerpt *excerpt, const char *format, ...)
{
    char text[2 * ERROR_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    excerpt_end(excerpt);
    if (excerpt->mid_line)
        end_line(excerpt);
    keep(excerpt, text, utf8_valid(text, strlen(text)));
    end_line(excerpt);
}

size_t excerpt_length(const struct excerpt *excerpt)
{
    return excerpt->dropped + chars_in(excerpt->kept.data, excerpt->kept.len);
}

void excerpt_write(const struct excerpt *excerpt, size_t room, struct buf *into)
{
    static const char announcement[] = "[... %zu characters cut ...]\n";
    const char *text = excerpt->kept.data ? excerpt->kept.data : "";
    size_t len = excerpt->kept.len, total = excerpt_length(excerpt);
    room = room < excerpt->limit ? room : excerpt->limit;
    buf_add(into, text, total <= room ? len : 0);
    /* With it come a newline, and an ellipsis on each side. */
    size_t taken = (size_t)snprintf(NULL, 0, announcement, total) + 3;
    if (total <= room || room < taken)
        return;
    size_t side = (room - taken) / 2, slack = side / 4 < SNAP ? side / 4 : SNAP;
    size_t head = chars_span(text, len, side), tail = chars_span(text, len, total - excerpt->dropped - side);
    const char *head_end = memrchr(text + head - slack, '\n', slack);
    const char *tail_start = memchr(text + tail - 1, '\n', slack + 1);
    head = head_end ? (size_t)(head_end + 1 - text) : head;
    tail = tail_start ? (size_t)(tail_start + 1 - text) : tail;
    buf_add(into, text, head);
    buf_printf(into, "%s", head_end || !head ? "" : "…\n");
    buf_printf(into, announcement, excerpt->dropped + chars_in(text + head, tail - head));
    /* Without the ellipsis, the middle of a line could pass for a marker. */
    buf_printf(into, "%s%s", tail_start || tail == len ? "" : "…", text + tail);
}

void excerpt_take(struct excerpt *excerpt, struct buf *into)
{
    keep_line(excerpt, true);
    excerpt_write(excerpt, excerpt->limit, into);
    buf_free(&excerpt->kept);
    excerpt->dropped = 0;
    /* The rest of a line will stand at the start of one, where it could pass for a marker. */
    excerpt->mid_line = false;
}

void excerpt_free(struct excerpt *excerpt)
{
    buf_free(&excerpt->kept);
    buf_free(&excerpt->line);
    buf_free(&excerpt->unfinished);
}

static char *phrase_of(const char *text, size_t limit, bool is_path)
{
    struct buf phrase = {0};
    buf_add(&phrase, "", 0);
    for (const char *end = text ? strchr(text, '\0') : NULL; text != end && phrase.len <= 4 * limit;) {
        const char *start = text;
        uint32_t point = take_point(&text, end);
        if (is_path && (point == '\n' || point == '\t' || breaks_line(point) || is_hidden(point)))
            while (start < text)
                buf_printf(&phrase, "\\x%02x", (unsigned char)*start++);
        else if (point == '\n' || point == '\t')
            buf_printf(&phrase, "\\%c", point == '\n' ? 'n' : 't');
        else if (breaks_line(point) || is_hidden(point))
            buf_printf(&phrase, point < 0x100 ? "\\x%02x" : point < 0x10000 ? "\\u%04x" : "\\U%08x", point);
        else
            add_point(&phrase, point, start, text);
    }
    if (chars_in(phrase.data, phrase.len) > limit) {
        phrase.len = chars_span(phrase.data, phrase.len, limit - 1);
        buf_printf(&phrase, "…");
    }
    return phrase.data;
}

char *model_phrase(const char *text, size_t limit)
{
    return phrase_of(text, limit, false);
}

char *model_path(const char *path)
{
    return phrase_of(path, 1000, true);
}
