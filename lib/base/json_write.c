#include "base/json.h"

#include <stdio.h>
#include <yajl/yajl_gen.h>

#include "base/clock.h"
#include "base/utf8.h"

struct json_out {
    yajl_gen gen;
};

static void put_span(struct json_out *out, const char *data, size_t len)
{
    scoped_buf repaired = {0};
    for (size_t valid; (valid = utf8_valid(data, len)) < len; data += valid + 1, len -= valid + 1) {
        buf_add(&repaired, data, valid);
        buf_add(&repaired, "\xef\xbf\xbd", 3);
    }
    if (repaired.len) {
        buf_add(&repaired, data, len);
        data = repaired.data;
        len = repaired.len;
    }
    yajl_gen_string(out->gen, (const unsigned char *)data, len);
}

static void put_string(struct json_out *out, const char *text)
{
    put_span(out, text, strlen(text));
}

static yajl_gen keyed(struct json_out *out, const char *key)
{
    if (key)
        put_string(out, key);
    return out->gen;
}

struct json_out *json_begin(void)
{
    struct json_out *out = xcalloc(1, sizeof *out);
    out->gen = yajl_gen_alloc(NULL);
    return out;
}

void json_open_object(struct json_out *out, const char *key)
{
    yajl_gen_map_open(keyed(out, key));
}

void json_close_object(struct json_out *out)
{
    yajl_gen_map_close(out->gen);
}

void json_open_array(struct json_out *out, const char *key)
{
    yajl_gen_array_open(keyed(out, key));
}

void json_close_array(struct json_out *out)
{
    yajl_gen_array_close(out->gen);
}

void json_put_text(struct json_out *out, const char *key, const char *text)
{
    yajl_gen gen = keyed(out, key);
    if (text)
        put_string(out, text);
    else
        yajl_gen_null(gen);
}

void json_put_span(struct json_out *out, const char *key, const char *data, size_t len)
{
    keyed(out, key);
    put_span(out, data, len);
}

void json_put_value(struct json_out *out, const char *key, const struct json *value)
{
    enum json_type type = value ? value->type : JSON_NULL;
    if (type == JSON_NULL) {
        json_put_text(out, key, NULL);
    } else if (type == JSON_STRING) {
        json_put_span(out, key, value->text, value->len);
    } else if (type == JSON_NUMBER) {
        yajl_gen_number(keyed(out, key), value->text, value->len);
    } else if (type == JSON_TRUE || type == JSON_FALSE) {
        json_put_bool(out, key, type == JSON_TRUE);
    } else {
        (type == JSON_ARRAY ? json_open_array : json_open_object)(out, key);
        json_each (item, value)
            json_put_value(out, item->key, item);
        (type == JSON_ARRAY ? json_close_array : json_close_object)(out);
    }
}

void json_put_verbatim(struct json_out *out, const char *key, const char *json)
{
    yajl_gen_number(keyed(out, key), json, strlen(json)); /* which copies any text */
}

void json_put_texts(struct json_out *out, const char *key, const struct strv *texts)
{
    json_open_array(out, key);
    for (size_t i = 0; i < texts->count; i++)
        put_string(out, texts->items[i]);
    json_close_array(out);
}

void json_put_int(struct json_out *out, const char *key, int64_t value)
{
    yajl_gen_integer(keyed(out, key), value);
}

void json_put_bool(struct json_out *out, const char *key, bool value)
{
    yajl_gen_bool(keyed(out, key), value);
}

void json_put_ms(struct json_out *out, const char *key, int64_t nanoseconds)
{
    char text[32];
    snprintf(text, sizeof text, "%lld.%d", (long long)(nanoseconds / MS), (int)(nanoseconds % MS * 10 / MS));
    json_put_verbatim(out, key, text);
}

char *json_end(struct json_out *out)
{
    const unsigned char *text;
    size_t len;
    yajl_gen_get_buf(out->gen, &text, &len);
    char *line = memcpy(xrealloc(NULL, len + 2), text, len);
    memcpy(line + len, "\n", 2);
    yajl_gen_free(out->gen);
    free(out);
    return line;
}

char *json_line(const struct json *value)
{
    struct json_out *out = json_begin();
    json_put_value(out, NULL, value);
    return json_end(out);
}
