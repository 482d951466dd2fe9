#include "base/json.h"

#include <yajl/yajl_parse.h>

#include "base/fd.h"
#include "base/units.h"

enum {
    DEPTH_MAX = 64
};

/* yajl's own tree cuts a string at its first NUL, which would let two readers see two different documents. */
struct json_parser {
    yajl_handle yajl;
    struct json *root;
    struct json **slots[DEPTH_MAX + 1]; /* where the next value goes, at each open level */
    size_t depth, values, values_max;
    size_t offset; /* of the next part, in the document */
    char *key;
    /* A piece of a string is put in quotes, and read by a second yajl as a document of its own. */
    yajl_handle piece_yajl;
    struct buf quoted_piece, *piece_target;
    struct buf gathered; /* the pieces of a string that is to go into the tree */
};

/* Returns NULL for a value too many. */
static struct json *add(struct json_parser *parser, enum json_type type)
{
    if (++parser->values > parser->values_max)
        return NULL;
    struct json *value = xcalloc(1, sizeof *value);
    value->type = type;
    value->key = str_take(&parser->key);
    *parser->slots[parser->depth] = value;
    parser->slots[parser->depth] = &value->next;
    return value;
}

/* Of a string that came in pieces, yajl has seen only the quotes. */
static char *take_text(struct json_parser *parser, const void *text, size_t *len)
{
    struct buf gathered = parser->gathered;
    if (!gathered.data)
        return memcpy(xcalloc(*len + 1, 1), text, *len);
    parser->gathered = (struct buf){0};
    *len = gathered.len;
    return xrealloc(gathered.data, gathered.len + 1);
}

static int add_text(struct json_parser *parser, enum json_type type, const void *text, size_t len)
{
    struct json *value = add(parser, type);
    if (!value)
        return 0;
    value->text = take_text(parser, text, &len);
    value->len = len;
    return 1;
}

static int add_level(struct json_parser *parser, enum json_type type)
{
    struct json *value = parser->depth < DEPTH_MAX ? add(parser, type) : NULL;
    if (!value)
        return 0;
    parser->slots[++parser->depth] = &value->first;
    return 1;
}

static int on_null(void *parser)
{
    return add(parser, JSON_NULL) != NULL;
}

static int on_bool(void *parser, int value)
{
    return add(parser, value ? JSON_TRUE : JSON_FALSE) != NULL;
}

static int on_number(void *parser, const char *text, size_t len)
{
    return add_text(parser, JSON_NUMBER, text, len);
}

static int on_string(void *parser, const unsigned char *text, size_t len)
{
    return add_text(parser, JSON_STRING, text, len);
}

static int on_key(void *parser, const unsigned char *text, size_t len)
{
    char *key = take_text(parser, text, &len);
    if (memchr(key, 0, len))
        *key = '\0';
    ((struct json_parser *)parser)->key = key;
    return 1;
}

static int on_object(void *parser)
{
    return add_level(parser, JSON_OBJECT);
}

static int on_array(void *parser)
{
    return add_level(parser, JSON_ARRAY);
}

static int on_close(void *parser)
{
    ((struct json_parser *)parser)->depth--;
    return 1;
}

static int on_piece(void *parser, const unsigned char *text, size_t len)
{
    buf_add(((struct json_parser *)parser)->piece_target, text, len);
    return 1;
}

/* Puts a failure into words. yajl has read `consumed` bytes of the latest part. */
static int check_status(const struct json_parser *parser, yajl_status status, size_t consumed)
{
    if (status == yajl_status_ok)
        return 0;
    errno = parser->values > parser->values_max ? E2BIG : EINVAL;
    if (errno == E2BIG)
        return fail("JSON with more than %zu values", parser->values_max);
    if (status == yajl_status_client_canceled)
        return fail("JSON nested more than %d deep", DEPTH_MAX);
    return fail("not valid JSON, near byte %zu", parser->offset + consumed);
}

struct json_parser *json_parser_new(size_t values_max)
{
    static const yajl_callbacks callbacks = {on_null,   on_bool, NULL,     NULL,     on_number, on_string,
                                             on_object, on_key,  on_close, on_array, on_close};
    struct json_parser *parser = xcalloc(1, sizeof *parser);
    parser->yajl = yajl_alloc(&callbacks, NULL, parser);
    parser->slots[0] = &parser->root;
    parser->values_max = values_max;
    return parser;
}

int json_parser_add(struct json_parser *parser, const char *text, size_t len)
{
    if (!len)
        return 0;
    size_t mark = !parser->offset && len >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    parser->offset += mark;
    yajl_status status = yajl_parse(parser->yajl, (const unsigned char *)text + mark, len - mark);
    int result = check_status(parser, status, yajl_get_bytes_consumed(parser->yajl));
    parser->offset += len - mark;
    return result;
}

const char *json_parser_top_key(const struct json_parser *parser)
{
    return parser->depth == 1 ? parser->key : NULL;
}

int json_parser_add_piece(struct json_parser *parser, const char *piece, size_t len, struct buf *into)
{
    static const yajl_callbacks callbacks = {.yajl_string = on_piece};
    if (!parser->piece_yajl) {
        parser->piece_yajl = yajl_alloc(&callbacks, NULL, parser);
        yajl_config(parser->piece_yajl, yajl_allow_multiple_values, 1);
    }
    struct buf *quoted = &parser->quoted_piece;
    quoted->len = 0;
    buf_add(quoted, "\"", 1);
    buf_add(quoted, piece, len);
    buf_add(quoted, "\"", 1);
    parser->piece_target = into ? into : &parser->gathered;
    yajl_status status = yajl_parse(parser->piece_yajl, (const unsigned char *)quoted->data, quoted->len);
    int result = check_status(parser, status, yajl_get_bytes_consumed(parser->piece_yajl) - 1);
    parser->offset += len;
    return result;
}

int json_parser_finish(struct json_parser *parser)
{
    /* Without a line's end, yajl overlooks an unfinished string after the value. */
    yajl_status status = yajl_parse(parser->yajl, (const unsigned char *)"\n", 1);
    return check_status(parser, status == yajl_status_ok ? yajl_complete_parse(parser->yajl) : status, 0);
}

struct json *json_parser_end(struct json_parser *parser)
{
    if (!parser)
        return NULL;
    struct json *root = parser->root;
    yajl_free(parser->yajl);
    if (parser->piece_yajl)
        yajl_free(parser->piece_yajl);
    buf_free(&parser->quoted_piece);
    buf_free(&parser->gathered);
    free(parser->key);
    free(parser);
    return root;
}

struct json *json_parse(const char *text, size_t len)
{
    struct json_parser *parser = json_parser_new(SIZE_MAX);
    if (json_parser_add(parser, text, len) == 0 && json_parser_finish(parser) == 0)
        return json_parser_end(parser);
    json_free(json_parser_end(parser));
    errno = EINVAL;
    return NULL;
}

struct json *json_parse_file(int dir, const char *path, size_t limit)
{
    scoped_buf text = {0};
    return read_file(dir, path, &text, limit) < 0 ? fail_null("%m") : json_parse(text.data, text.len);
}

void json_free(struct json *value)
{
    while (value) {
        struct json *next = value->next;
        json_free(value->first);
        free(value->key);
        free(value->text);
        free(value);
        value = next;
    }
}

size_t json_weight(const struct json *value)
{
    size_t weight = 0;
    for (; value; value = value->next)
        weight +=
            sizeof *value + (value->key ? strlen(value->key) : 0) + value->len + json_weight(value->first);
    return weight;
}

const struct json *json_first(const struct json *parent)
{
    return parent ? parent->first : NULL;
}

const struct json *json_get(const struct json *object, const char *key)
{
    json_each (item, object)
        if (str_is(item->key, key))
            return item;
    return NULL;
}

const char *json_text(const struct json *value)
{
    return value && value->type == JSON_STRING && strlen(value->text) == value->len ? value->text : NULL;
}

const char *json_get_text(const struct json *object, const char *key)
{
    return json_text(json_get(object, key));
}

int64_t json_get_count(const struct json *object, const char *key)
{
    const struct json *value = json_get(object, key);
    int64_t count;
    return value && value->type == JSON_NUMBER && parse_count(value->text, INT64_MAX, &count) == 0 ? count
                                                                                                   : -1;
}

void json_get_texts(const struct json *object, const char *key, struct strv *into)
{
    json_each (item, json_get(object, key))
        if (json_text(item))
            strv_add(into, item->text);
}
