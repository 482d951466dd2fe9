#include "protocol/claims.h"

#include <sys/param.h>

#include "base/base64.h"
#include "base/units.h"

enum {
    RESULTS_MAX = 10000,
    RESULT_BYTES_MAX = 64 << 20,
    FORMATS_MAX = 32,
    MIME_MAX = 127,
    ERROR_FIELD_MAX = 1 << 20
};

static char *mime_type(struct field field)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/.+-_";
    scoped_str type = xstrndup(field.data, MIN(field.len, MIME_MAX));
    return strspn(type, letters) == field.len && strchr(type, '/') ? str_take(&type) : NULL;
}

static bool is_binary(const char *type)
{
    return (str_after(type, "image/") && !str_is(type, "image/svg+xml")) || str_is(type, "application/pdf");
}

/* Returns NULL for one with nothing in it. */
static struct json *read_result(struct field rest)
{
    struct json *data = xcalloc(1, sizeof *data), **slot = &data->first;
    struct field name, value;
    data->type = JSON_OBJECT;
    for (int count = 0; count < FORMATS_MAX && field_next(&rest, &name) && field_next(&rest, &value);
         count++) {
        scoped_str type = mime_type(name);
        struct buf text = {0};
        if (!type || json_get(data, type))
            continue;
        (is_binary(type) ? base64_encode : buf_add)(&text, value.data, value.len);
        *slot = xcalloc(1, sizeof **slot);
        **slot = (struct json){JSON_STRING, str_take(&type), text.data, text.len, NULL, NULL};
        slot = &(*slot)->next;
    }
    if (data->first)
        return data;
    json_free(data);
    return NULL;
}

static void take_result(struct claims *claims, struct field fields, const struct events *events,
                        struct transcript *transcript)
{
    if (claims->result_count == RESULTS_MAX || fields.len > RESULT_BYTES_MAX - claims->result_bytes) {
        claims->results_cut = true;
        return;
    }
    scoped_json data = read_result(fields);
    if (!data)
        return;
    claims->result_count++;
    claims->result_bytes += fields.len;
    struct json_out *out = event_begin(events, "result");
    json_put_value(out, "data", data);
    event_end(events, out);
    if (transcript)
        transcript_result(transcript, data);
}

static void take_error(struct claims *claims, struct field rest)
{
    struct field field;
    claims->error.len = 0;
    for (int i = 0; i < 3; i++) {
        if (!field_next(&rest, &field)) {
            claims->error.len = 0;
            return;
        }
        field_add(&claims->error, field.data, MIN(field.len, ERROR_FIELD_MAX));
    }
}

static bool next_number(struct field *rest, int64_t most, int64_t *number)
{
    struct field field;
    scoped_str digits = field_next(rest, &field) ? xstrndup(field.data, MIN(field.len, 20)) : NULL;
    return digits && parse_count(digits, most, number) == 0;
}

static void take_done(struct claims *claims, struct field rest)
{
    int64_t code;
    if (!next_number(&rest, 255, &code))
        return;
    claims->done = true;
    claims->exit_code = (int)code;
    next_number(&rest, INT64_MAX, &claims->child_peak);
}

void claims_take(struct claims *claims, int kind, const struct events *events, struct transcript *transcript)
{
    struct field fields = frame_fields(&claims->reader);
    if (kind == FRAME_RESULT)
        take_result(claims, fields, events, transcript);
    else if (kind == FRAME_ERROR)
        take_error(claims, fields);
    else if (kind == FRAME_COMPLETED)
        claims->completed = true;
    else if (kind == FRAME_DONE)
        take_done(claims, fields);
}

void claims_put_error(const struct claims *claims, struct json_out *out)
{
    static const char *const keys[] = {"name", "value", "traceback"};
    struct field rest = {claims->error.data, claims->error.len}, field;
    if (!rest.len) {
        json_put_text(out, "error", NULL);
        return;
    }
    json_open_object(out, "error");
    for (size_t i = 0; i < COUNT(keys) && field_next(&rest, &field); i++)
        json_put_span(out, keys[i], field.data, field.len);
    json_close_object(out);
}

void claims_free(struct claims *claims)
{
    buf_free(&claims->reader.fields);
    buf_free(&claims->error);
}
