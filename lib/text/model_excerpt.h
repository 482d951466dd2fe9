/* The code's words, made fit for a model to read: cleaned as they arrive, and kept as a head and a tail.
 * Lengths count code points. */
#pragma once

#include <stdint.h>

#include "base/mem.h"

enum {
    EXCERPT_USUAL = 16000
};

struct excerpt {
    size_t limit; /* the most that excerpt_write will be asked for */
    bool is_file; /* a carriage return or backspace wipes nothing, and the label names a file */

    struct buf kept; /* whole lines; once there are many, only those at both ends */
    size_t dropped;  /* from its middle */
    struct buf line;
    bool mid_line; /* the start of the line is in `kept` already */
    bool returned; /* a carriage return came last */
    enum escape {
        ESCAPE_NONE,
        ESCAPE_BEGUN,
        ESCAPE_CODES,
        ESCAPE_CONTROL,
        ESCAPE_STRING
    } escape;
    struct buf unfinished; /* a UTF-8 sequence */
};

/* Any bytes, split anywhere. */
void excerpt_add(struct excerpt *excerpt, const char *data, size_t len);
/* Adds a line of kern's own. */
printf_like(2) void excerpt_mark(struct excerpt *excerpt, const char *format, ...);
/* Takes in a last line that has no end. Call it before reading. */
void excerpt_end(struct excerpt *excerpt);
size_t excerpt_length(const struct excerpt *excerpt);
/* Appends at most `room` characters, the announcement of a cut included. */
void excerpt_write(const struct excerpt *excerpt, size_t room, struct buf *into);
/* Appends as much as its limit allows, and forgets all. A character or an escape that is under way goes on.
 */
void excerpt_take(struct excerpt *excerpt, struct buf *into);
void excerpt_free(struct excerpt *excerpt);
#define scoped_excerpt __attribute__((cleanup(excerpt_free))) struct excerpt

/* A name or message as part of one line, at most `limit` characters long. What cannot be seen is spelled as
 * in a Python string. NULL counts as empty. */
char *model_phrase(const char *text, size_t limit);

/* Of well-formed UTF-8. */
size_t chars_in(const char *text, size_t len);
/* How many bytes the first `count` characters take. */
size_t chars_span(const char *text, size_t len, size_t count);
/* The same for a path of the workspace, spelled so that the file tools take it. */
char *model_path(const char *path);
