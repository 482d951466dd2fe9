/* The scanner knows only where a line's strings begin and end, and where one can be cut. It hands the text to
 * the JSON parser in such parts, and has the pieces of the three strings that may be huge diverted. */
#include "protocol/scanner.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/base64.h"
#include "base/fd.h"
#include "base/units.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    CHUNK = 64 << 10,
    HELD_BACK_MAX = 512 << 10,
    ESCAPE_LEN = 6, /* as in \u00e9 */
    CHARACTER_MAX = 4,
    /* With this much at hand from a backslash on, the cut at the end falls behind even a surrogate pair. */
    LOOKAHEAD = 2 * ESCAPE_LEN + CHARACTER_MAX,
};

enum place {
    BEFORE_VALUE,
    BETWEEN_STRINGS,
    IN_SHORT_STRING, /* It goes to the parser whole. */
    IN_LONG_STRING,  /* It goes to the parser in pieces, and also ends up in the tree. */
    IN_CODE,
    IN_STDIN,
    IN_STDIN_BASE64,
    IN_REFUSED_LINE,
};

/* What came of looking at the bytes at hand. */
enum step {
    STEP_AGAIN,
    STEP_USED_UP,
    STEP_BAD_JSON,
    STEP_REFUSED,
};

/* All that is forgotten at the end of a line. */
struct progress {
    enum place place;
    struct json_parser *parser;
    struct scanned_line line;
    int64_t rest_len;
    struct base64_decoder base64;
    struct buf unescaped, decoded; /* These hold one piece of stdin, and are kept for their room. */
};

struct scanner {
    int fd;
    bool ended, drops_unfinished;
    struct scanner_limits limits;
    struct buf pending;
    /* In `pending`, the parser has had all before `parsed`, and all before `scanned` was looked at. The line
     * at hand stops at `stop`, for good if it is `whole`. */
    size_t parsed, scanned, stop;
    bool whole;
    struct progress progress;
};

struct scanner *scanner_new(int fd)
{
    struct scanner *scanner = xcalloc(1, sizeof *scanner);
    scanner->fd = fd;
    scanner->limits =
        (struct scanner_limits){.code = GIB, .input = 16 * GIB, .rest = 8 * MIB, .values = 100000};
    return scanner;
}

void scanner_set_limits(struct scanner *scanner, struct scanner_limits limits)
{
    scanner->limits = limits;
}

void scanner_drop_unfinished(struct scanner *scanner)
{
    scanner->drops_unfinished = true;
}

int scanner_fill(struct scanner *scanner)
{
    static char chunk[CHUNK];
    ssize_t len = read(scanner->fd, chunk, sizeof chunk);
    if (len > 0)
        buf_add(&scanner->pending, chunk, (size_t)len);
    else if (len == 0 || (errno != EAGAIN && errno != EINTR))
        scanner->ended = true;
    /* A socket that its client closed with events unread is reset. */
    return len < 0 && scanner->ended && errno != ECONNRESET ? fail("read the requests: %m") : 0;
}

static bool is_high_surrogate(const char *escape)
{
    return escape[1] == 'u' && tolower((unsigned char)escape[2]) == 'd' && strspn(escape + 3, "89abAB") &&
           isxdigit((unsigned char)escape[4]) && isxdigit((unsigned char)escape[5]);
}

/* The last place between two characters. yajl takes more than utf8_unfinished does, such as long forms. */
static const char *last_character_break(const char *start, const char *end)
{
    for (const char *at = end; at > start && end - at < CHARACTER_MAX && (at[-1] & 0x80); at--)
        if (at[-1] & 0x40)
            return at - 1;
    return end;
}

/* Moves on within a string: to its closing quote if that is at hand, or else as far as it can be cut. */
static bool scan_to_quote(struct scanner *scanner)
{
    const char *text = scanner->pending.data, *at = text + scanner->scanned, *end = text + scanner->stop;
    const char *quote = memchr(at, '"', (size_t)(end - at)), *escape;
    while ((escape = memchr(at, '\\', (size_t)((quote ? quote : end) - at)))) {
        if (end - escape < (scanner->whole ? 2 : LOOKAHEAD)) {
            scanner->scanned = (size_t)(escape - text);
            return false;
        }
        /* yajl reads a high surrogate together with whatever escape follows it. */
        bool paired =
            end - escape >= ESCAPE_LEN + 2 && is_high_surrogate(escape) && escape[ESCAPE_LEN] == '\\';
        at = escape + (paired ? ESCAPE_LEN : 0) + 2;
        if (quote && quote < at)
            quote = memchr(at, '"', (size_t)(end - at));
    }
    scanner->scanned = (size_t)((quote ? quote : last_character_break(at, end)) - text);
    return quote != NULL;
}

static enum step refuse_size(const char *what, int64_t limit)
{
    error_set("%s is over %s long; put the data in the workspace", what, size_label(limit).text);
    return STEP_REFUSED;
}

static enum step refuse_shape(void)
{
    error_set("a request is an object, " REQUEST_EXAMPLE);
    return STEP_BAD_JSON;
}

static enum step parser_failed(void)
{
    if (errno == E2BIG) {
        error_set("%s; put the data in stdin or in the workspace", last_error());
        return STEP_REFUSED;
    }
    error_set("%s; a request is one line, " REQUEST_EXAMPLE, last_error());
    return STEP_BAD_JSON;
}

/* Checks what the rest of the line would come to with the bytes up to `end`. */
static enum step check_rest(const struct scanner *scanner, size_t end)
{
    return scanner->progress.rest_len + (int64_t)(end - scanner->parsed) > scanner->limits.rest
               ? refuse_size("apart from code and stdin, the line", scanner->limits.rest)
               : STEP_AGAIN;
}

static enum step parse_up_to(struct scanner *scanner, size_t end)
{
    if (check_rest(scanner, end) == STEP_REFUSED)
        return STEP_REFUSED;
    const char *part = scanner->pending.data + scanner->parsed;
    size_t len = end - scanner->parsed;
    scanner->progress.rest_len += (int64_t)len;
    scanner->parsed = end;
    return json_parser_add(scanner->progress.parser, part, len) < 0 ? parser_failed() : STEP_AGAIN;
}

static enum step scan_before_value(struct scanner *scanner)
{
    const char *line = scanner->pending.data + scanner->parsed;
    size_t len = scanner->stop - scanner->parsed, mark_len = strlen(BYTE_ORDER_MARK);
    if (scanner->scanned == scanner->parsed && memcmp(line, BYTE_ORDER_MARK, MIN(len, mark_len)) == 0) {
        if (len < mark_len && !scanner->whole)
            return STEP_USED_UP;
        scanner->scanned += len < mark_len ? 0 : mark_len;
    }
    scanner->scanned += strspn(scanner->pending.data + scanner->scanned, " \t\r");
    if (scanner->scanned == scanner->stop)
        return STEP_USED_UP;
    if (scanner->pending.data[scanner->scanned] == '[')
        return refuse_shape();
    scanner->progress.parser = json_parser_new((size_t)scanner->limits.values);
    scanner->progress.place = BETWEEN_STRINGS;
    return STEP_AGAIN;
}

static enum place place_of_string(const char *key)
{
    if (str_is(key, "code") || str_is(key, "result"))
        return IN_CODE;
    if (str_is(key, "stdin"))
        return IN_STDIN;
    return str_is(key, "stdin_base64") ? IN_STDIN_BASE64 : IN_SHORT_STRING;
}

static enum step scan_between_strings(struct scanner *scanner)
{
    struct progress *progress = &scanner->progress;
    const char *text = scanner->pending.data, *at = text + scanner->scanned;
    size_t len = scanner->stop - scanner->scanned;
    const char *quote = memchr(at, '"', len);
    if (!quote) {
        /* What follows the last comma may be a long number, which the parser reads anew with each part. */
        const char *comma = memrchr(at, ',', len);
        size_t end = comma ? (size_t)(comma + 1 - text) : scanner->stop;
        enum step step =
            comma || end - scanner->parsed > HELD_BACK_MAX ? parse_up_to(scanner, end) : STEP_AGAIN;
        scanner->scanned = scanner->stop;
        return step == STEP_AGAIN ? STEP_USED_UP : step;
    }
    enum step step = parse_up_to(scanner, (size_t)(quote - text));
    if (step != STEP_AGAIN)
        return step;
    scanner->scanned = scanner->parsed + 1;
    progress->place = place_of_string(json_parser_top_key(progress->parser));
    progress->base64 = (struct base64_decoder){.many_pieces = true};
    return progress->place == IN_SHORT_STRING ? STEP_AGAIN : parse_up_to(scanner, scanner->scanned);
}

/* Makes the recorded error the line's complaint. An earlier one gives way, as bad JSON matters most. */
static void complain(struct scanned_line *line)
{
    free(line->complaint);
    line->complaint = xstrdup(last_error());
    buf_free(&line->code);
    spool_free(&line->input);
}

/* Bad base64 or a full disk does not end the reading of the line, since its id may be yet to come. */
static enum step keep_input(struct scanner *scanner, bool is_last_piece)
{
    struct progress *progress = &scanner->progress;
    struct buf *bytes = &progress->unescaped;
    if (progress->place == IN_STDIN_BASE64) {
        bytes = &progress->decoded;
        bytes->len = 0;
        if (base64_decoder_add(&progress->base64, bytes, progress->unescaped.data, progress->unescaped.len) <
                0 ||
            (is_last_piece && base64_decoder_finish(&progress->base64) < 0)) {
            error_set("stdin_base64: %s", last_error());
            complain(&progress->line);
            return STEP_AGAIN;
        }
    }
    if (progress->line.input.size + (int64_t)bytes->len > scanner->limits.input)
        return refuse_size("stdin", scanner->limits.input);
    if (spool_add(&progress->line.input, bytes->data, bytes->len) < 0)
        complain(&progress->line);
    return STEP_AGAIN;
}

static enum step divert_piece(struct scanner *scanner, bool is_last_piece)
{
    struct progress *progress = &scanner->progress;
    struct scanned_line *line = &progress->line;
    const char *piece = scanner->pending.data + scanner->parsed;
    size_t len = scanner->scanned - scanner->parsed;
    scanner->parsed = scanner->scanned;
    progress->unescaped.len = 0;
    struct buf *into = progress->place == IN_CODE && !line->complaint ? &line->code : &progress->unescaped;
    if (json_parser_add_piece(progress->parser, piece, len, into) < 0)
        return parser_failed();
    if ((int64_t)line->code.len > scanner->limits.code)
        return refuse_size("code", scanner->limits.code);
    return progress->place == IN_CODE || line->complaint ? STEP_AGAIN : keep_input(scanner, is_last_piece);
}

static enum step gather_piece(struct scanner *scanner)
{
    struct progress *progress = &scanner->progress;
    if (progress->place == IN_SHORT_STRING) {
        if (scanner->scanned - scanner->parsed <= CHUNK)
            return STEP_AGAIN;
        progress->place = IN_LONG_STRING;
        enum step opening = parse_up_to(scanner, scanner->parsed + 1);
        if (opening != STEP_AGAIN)
            return opening;
    }
    if (check_rest(scanner, scanner->scanned) == STEP_REFUSED)
        return STEP_REFUSED;
    const char *piece = scanner->pending.data + scanner->parsed;
    size_t len = scanner->scanned - scanner->parsed;
    progress->rest_len += (int64_t)len;
    scanner->parsed = scanner->scanned;
    return json_parser_add_piece(progress->parser, piece, len, NULL) < 0 ? parser_failed() : STEP_AGAIN;
}

static enum step scan_string(struct scanner *scanner)
{
    bool closed = scan_to_quote(scanner);
    bool for_tree = scanner->progress.place == IN_SHORT_STRING || scanner->progress.place == IN_LONG_STRING;
    enum step step = for_tree ? gather_piece(scanner) : divert_piece(scanner, closed);
    if (step != STEP_AGAIN || !closed)
        return step == STEP_AGAIN ? STEP_USED_UP : step;
    scanner->scanned++;
    scanner->progress.place = BETWEEN_STRINGS;
    return STEP_AGAIN;
}

static enum step scan_step(struct scanner *scanner)
{
    switch (scanner->progress.place) {
    case BEFORE_VALUE:
        return scan_before_value(scanner);
    case BETWEEN_STRINGS:
        return scan_between_strings(scanner);
    case IN_REFUSED_LINE:
        scanner->parsed = scanner->scanned = scanner->stop;
        return STEP_USED_UP;
    default:
        return scan_string(scanner);
    }
}

/* Goes through what is at hand of one line. */
static enum step scan_line(struct scanner *scanner)
{
    enum step step = STEP_AGAIN;
    while (step == STEP_AGAIN)
        step = scan_step(scanner);
    if (step != STEP_USED_UP)
        return step;
    struct json_parser *parser = scanner->progress.parser;
    if (!scanner->whole || !parser)
        return check_rest(scanner, scanner->scanned) == STEP_REFUSED ? STEP_REFUSED : STEP_USED_UP;
    step = parse_up_to(scanner, scanner->stop);
    if (step != STEP_AGAIN)
        return step;
    return json_parser_finish(parser) < 0 ? parser_failed() : STEP_USED_UP;
}

static void forget_line(struct progress *progress)
{
    json_free(json_parser_end(progress->parser));
    scanned_line_free(&progress->line);
    buf_free(&progress->unescaped);
    buf_free(&progress->decoded);
    *progress = (struct progress){0};
}

static struct scanned_line take_line(struct progress *progress, enum step last_step)
{
    struct scanned_line line = progress->line;
    line.tree = json_parser_end(progress->parser);
    progress->line = (struct scanned_line){0};
    progress->parser = NULL;
    bool is_object = line.tree && line.tree->type == JSON_OBJECT;
    if (last_step == STEP_USED_UP && !is_object)
        last_step = refuse_shape();
    if (last_step != STEP_USED_UP)
        complain(&line);
    if (last_step == STEP_BAD_JSON || !is_object) {
        json_free(line.tree);
        line.tree = NULL;
    }
    line.weight = json_weight(line.tree) + line.code.len + (size_t)line.input.size;
    return line;
}

/* Moves what the parser has yet to get to the front. Only a line under way keeps the room. */
static void drop_parsed(struct scanner *scanner)
{
    struct buf *pending = &scanner->pending;
    if (!scanner->parsed)
        return;
    pending->len -= scanner->parsed;
    memmove(pending->data, pending->data + scanner->parsed, pending->len + 1);
    scanner->scanned -= scanner->parsed;
    scanner->parsed = 0;
    if (!pending->len && scanner->progress.place == BEFORE_VALUE)
        buf_free(pending);
}

enum line_status scanner_next(struct scanner *scanner, struct scanned_line *line)
{
    struct progress *progress = &scanner->progress;
    struct buf *pending = &scanner->pending;
    while (scanner->parsed < pending->len || (scanner->ended && progress->parser)) {
        const char *newline = memchr(pending->data + scanner->scanned, '\n', pending->len - scanner->scanned);
        if (!newline && scanner->ended && scanner->drops_unfinished)
            break;
        scanner->stop = newline ? (size_t)(newline - pending->data) : pending->len;
        scanner->whole = newline || scanner->ended;
        enum step step = scan_line(scanner);
        if (step == STEP_USED_UP && !scanner->whole)
            break;
        bool ready = step != STEP_USED_UP || progress->parser;
        if (ready)
            *line = take_line(progress, step);
        forget_line(progress);
        progress->place = scanner->whole ? BEFORE_VALUE : IN_REFUSED_LINE;
        scanner->parsed = scanner->scanned = scanner->stop + (newline != NULL);
        if (ready) {
            /* The caller may not ask again for long, as when it has enough to do. */
            if (scanner->parsed == pending->len)
                drop_parsed(scanner);
            return LINE_READY;
        }
    }
    if (scanner->ended) {
        forget_line(progress);
        scanner->parsed = scanner->scanned = pending->len;
    }
    drop_parsed(scanner);
    return scanner->ended ? LINE_END : LINE_NONE;
}

struct buf scanner_take_rest(struct scanner *scanner)
{
    drop_parsed(scanner);
    scanner->scanned = 0;
    return buf_take(&scanner->pending);
}

void scanned_line_free(struct scanned_line *line)
{
    json_free(line->tree);
    free(line->complaint);
    buf_free(&line->code);
    spool_free(&line->input);
    *line = (struct scanned_line){0};
}

void scanner_free(struct scanner *scanner)
{
    if (!scanner)
        return;
    forget_line(&scanner->progress);
    buf_free(&scanner->pending);
    free(scanner);
}
