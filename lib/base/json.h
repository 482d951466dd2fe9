/* JSON over yajl: a tree for reading, a stream for writing. */
#pragma once

#include <stdint.h>

#include "base/mem.h"

enum json_type {
    JSON_NULL,
    JSON_FALSE,
    JSON_TRUE,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT
};

struct json {
    enum json_type type;
    char *key;  /* in an object */
    char *text; /* of a string or number; `len` counts past any NUL in it */
    size_t len;
    struct json *first, *next;
};

/* A leading byte-order mark is ignored. Records the cause and returns NULL on bad input. */
struct json *json_parse(const char *text, size_t len);
struct json *json_parse_file(int dir, const char *path, size_t limit);
void json_free(struct json *value);
static inline void json_drop(struct json **value)
{
    json_free(*value);
}
#define scoped_json __attribute__((cleanup(json_drop))) struct json *
/* About how many bytes of memory a tree holds. */
size_t json_weight(const struct json *value);

/* What json_parse is made of, for a document that comes in parts or from a peer that may send too much. After
 * a failure, errno is E2BIG for too many values and EINVAL for all else, and only json_parser_end is left. */
struct json_parser;
struct json_parser *json_parser_new(size_t values_max);
/* yajl reads an unfinished token anew with each part, and keeps copies of it, so give a long string in
 * pieces. */
int json_parser_add(struct json_parser *parser, const char *text, size_t len);
/* The key of the top-level object whose value comes next, or NULL. */
const char *json_parser_top_key(const struct json_parser *parser);
/* A piece of a string, after its opening quote. Unless `into` is NULL, what the piece means is appended there
 * and left out of the tree. A piece must not end within a character, an escape or a surrogate pair. */
int json_parser_add_piece(struct json_parser *parser, const char *piece, size_t len, struct buf *into);
/* Fails unless the parts made one whole value. */
int json_parser_finish(struct json_parser *parser);
/* Frees the parser, which may be NULL, and returns as much of the tree as was read. */
struct json *json_parser_end(struct json_parser *parser);

/* The readers take NULL and values of the wrong type, so look-ups chain with no checks in between. */
const struct json *json_get(const struct json *object, const char *key);
/* NULL unless it is a string with no NUL inside. */
const char *json_text(const struct json *value);
const char *json_get_text(const struct json *object, const char *key);
/* -1 unless it is a whole number, zero or more. */
int64_t json_get_count(const struct json *object, const char *key);
/* Adds the strings of an array. */
void json_get_texts(const struct json *object, const char *key, struct strv *into);
#define json_each(item, parent)                                                                              \
    for (const struct json *(item) = json_first(parent); (item); (item) = (item)->next)
const struct json *json_first(const struct json *parent);

/* In the writers, `key` is NULL inside an array and at the top. */
struct json_out;
struct json_out *json_begin(void);
void json_open_object(struct json_out *out, const char *key);
void json_close_object(struct json_out *out);
void json_open_array(struct json_out *out, const char *key);
void json_close_array(struct json_out *out);
/* NULL is written as null. Bytes that are not UTF-8 become U+FFFD. */
void json_put_text(struct json_out *out, const char *key, const char *text);
/* The same for text that may hold NUL. */
void json_put_span(struct json_out *out, const char *key, const char *data, size_t len);
/* A copy of what was read. NULL is written as null. */
void json_put_value(struct json_out *out, const char *key, const struct json *value);
/* For text that is known to be one JSON value, on one line. */
void json_put_verbatim(struct json_out *out, const char *key, const char *json);
void json_put_texts(struct json_out *out, const char *key, const struct strv *texts);
void json_put_int(struct json_out *out, const char *key, int64_t value);
void json_put_bool(struct json_out *out, const char *key, bool value);
/* Nanoseconds, written as milliseconds. */
void json_put_ms(struct json_out *out, const char *key, int64_t nanoseconds);
/* Frees the writer and returns the line, with its newline. */
char *json_end(struct json_out *out);
/* What was read, as such a line. NULL is written as null. */
char *json_line(const struct json *value);
