#include "base/json.h"

#include <stdio.h>
#include <yajl/yajl_gen.h>

#include "base/clock.h"

struct json_out {
    yajl_gen gen;
};

/* The length of the well-formed UTF-8 sequence that starts at `at`, or 0. */
static size_t sequence_length(const unsigned char *at)
{
    static const unsigned least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*at < 0x80)
        return 1;
    size_t len = *at >= 0xf8 ? 0 : *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : *at >= 0xc0 ? 2 : 0;
    unsigned point = *at & (0x7fU >> len);
    for (size_t i = 1; i < len; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (at[i] & 0x3fU);
    }
    return point < least[len] || point > 0x10ffff || (point >= 0xd800 && point < 0xe000) ? 0 : len;
}

static void put_string(struct json_out *out, const char *text)
{
    scoped_buf valid = {0};
    buf_add(&valid, "", 0);
    while (*text) {
        size_t len = sequence_length((const unsigned char *)text);
        buf_add(&valid, len ? text : "\xef\xbf\xbd", len ? len : 3);
        text += len ? len : 1;
    }
    yajl_gen_string(out->gen, (const unsigned char *)valid.data, valid.len);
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
    yajl_gen_number(keyed(out, key), text, strlen(text));
}

char *json_end(struct json_out *out)
{
    const unsigned char *text;
    size_t len;
    yajl_gen_get_buf(out->gen, &text, &len);
    char *line = xasprintf("%.*s\n", (int)len, (const char *)text);
    yajl_gen_free(out->gen);
    free(out);
    return line;
}
