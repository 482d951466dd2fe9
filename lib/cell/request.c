#include "cell/request.h"

#include "spec/settings_json.h"
#include "spec/wording.h"

static const struct json *given(const struct request *request, const char *key)
{
    const struct json *value = json_get(request->line.tree, key);
    return value && value->type != JSON_NULL ? value : NULL;
}

static int read_argv(struct request *request, const struct json *argv)
{
    if (argv->type != JSON_ARRAY || !argv->first)
        return fail(
            "argv must be a list of a program and its arguments; for a command line, run it as bash code");
    json_each (word, argv) {
        if (!json_text(word))
            return fail("every word of argv must be a string with no NUL in it");
        strv_add(&request->argv, word->text);
    }
    return given(request, "language") ? fail("language goes with code, not with argv") : 0;
}

static int read_code(struct request *request, const struct json *code)
{
    const struct json *name = given(request, "language");
    if (code->type != JSON_STRING)
        return fail("code must be a string");
    if ((request->language = name ? language_find(json_text(name)) : languages))
        return 0;
    scoped_str names = language_names();
    return fail("unknown language '%.40s'; expected %s", json_text(name) ?: "", names);
}

static int check_input(const struct request *request)
{
    const struct json *plain = given(request, "stdin"), *encoded = given(request, "stdin_base64");
    const struct json *input = plain ? plain : encoded;
    return input && (input->type != JSON_STRING || (plain && encoded))
               ? fail("give one of stdin and stdin_base64, as a string")
               : 0;
}

static int check_keys(const struct request *request)
{
    static const char *const keys[] = {"code",      "language",      "argv", "stdin", "stdin_base64",
                                       "timeout_s", "cpu_timeout_s", "id",   "text",  NULL};
    unsigned seen = 0;
    json_each (item, request->line.tree) {
        unsigned index = 0;
        while (keys[index] && !str_is(keys[index], item->key))
            index++;
        if (!keys[index])
            return fail("unknown key '%.40s'; a request has code or argv, and may have language, stdin, "
                        "stdin_base64, timeout_s, cpu_timeout_s, id and text",
                        item->key);
        if (seen & 1U << index)
            return fail("the key %s is there twice", item->key);
        seen |= 1U << index;
    }
    return 0;
}

static bool is_id(const struct json *value)
{
    return (value->type == JSON_STRING || value->type == JSON_NUMBER) && value->len <= 1024;
}

static int read_seconds(struct request *request, const char *key, int64_t *span)
{
    const struct json *value = given(request, key);
    if (!value || json_read_timeout(value, span) == 0)
        return 0;
    scoped_str word = key_word(key);
    request->bad_setting = key;
    return fail("%s %s", word, last_error());
}

static int read_run(struct request *request)
{
    const struct json *code = given(request, "code"), *argv = given(request, "argv");
    if (given(request, "id") && !request->id)
        return fail("id must be a number, or a string of at most 1024 bytes");
    request->text = given(request, "text");
    if (check_keys(request) < 0)
        return -1;
    if (!code == !argv)
        return fail("give one of code and argv, " REQUEST_EXAMPLE);
    if (read_seconds(request, KEY(timeout), &request->timeout) < 0 ||
        read_seconds(request, KEY(cpu_timeout), &request->cpu_timeout) < 0)
        return -1;
    return (argv ? read_argv(request, argv) : read_code(request, code)) < 0 ? -1 : check_input(request);
}

/* Returns its kind, or -1. */
static int read_line(struct request *request)
{
    const struct json *first = request->line.tree->first, *only = first && !first->next ? first : NULL;
    const char *key = only ? only->key : NULL;
    if (str_is(key, "open")) {
        request->settings = only;
        return only->type == JSON_OBJECT ? REQUEST_OPEN : fail("open takes an object of settings");
    }
    if (str_is(key, "close"))
        return only->type == JSON_TRUE ? REQUEST_CLOSE : fail("expected {\"close\":true}");
    if (str_is(key, "cancel")) {
        request->id = is_id(only) ? only : NULL;
        return request->id || only->type == JSON_TRUE ? REQUEST_CANCEL
                                                      : fail("expected {\"cancel\":ID} or {\"cancel\":true}");
    }
    return read_run(request) < 0 ? -1 : REQUEST_RUN;
}

struct request request_from(struct scanned_line *line)
{
    struct request request = {.line = *line, .bad_setting = ""};
    *line = (struct scanned_line){0};
    const struct json *id = given(&request, "id");
    request.id = id && is_id(id) ? id : NULL;
    if (request.line.complaint)
        return request;
    int kind = read_line(&request);
    if (kind < 0)
        request_refuse(&request);
    else
        request.kind = (enum request_kind)kind;
    return request;
}

void request_refuse(struct request *request)
{
    request->kind = REQUEST_BAD;
    request->line.complaint = xstrdup(last_error());
}

void request_free(struct request *request)
{
    scanned_line_free(&request->line);
    strv_free(&request->argv);
    *request = (struct request){0};
}
