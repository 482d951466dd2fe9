#include "protocol/request.h"

#include <limits.h>
#include <signal.h>

#include "base/units.h"
#include "protocol/collect.h"
#include "protocol/tool_calls.h"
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

/* `expected` names the `keys` for the message. */
static int check_keys(const struct request *request, const char *const *keys, const char *expected)
{
    unsigned seen = 0;
    json_each (item, request->line.tree) {
        unsigned index = 0;
        while (keys[index] && !str_is(keys[index], item->key))
            index++;
        if (!keys[index])
            return fail("unknown key '%.40s'; %s", item->key, expected);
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

static int read_number(const struct json *value, const char *what, int64_t most, int64_t *number)
{
    return value->type != JSON_NUMBER || parse_count(value->text, most, number) < 0 || !*number
               ? fail("%s must be a whole number from 1 to %lld", what, (long long)most)
               : 0;
}

static int read_switch(const struct request *request, const char *key, bool *into)
{
    const struct json *value = given(request, key);
    *into |= value && value->type == JSON_TRUE;
    return !value || value->type == JSON_TRUE || value->type == JSON_FALSE
               ? 0
               : fail("%s must be true or false", key);
}

static int read_size(const struct json *value, struct winsize *size)
{
    int64_t columns, rows;
    const struct json *first = value->type == JSON_ARRAY ? value->first : NULL;
    if (!first || !first->next || first->next->next)
        return fail("a terminal's size is a list of its columns and rows");
    if (read_number(first, "the columns", USHRT_MAX, &columns) < 0 ||
        read_number(first->next, "the rows", USHRT_MAX, &rows) < 0)
        return -1;
    *size = (struct winsize){.ws_row = (unsigned short)rows, .ws_col = (unsigned short)columns};
    return 0;
}

static int read_liveness(struct request *request)
{
    const struct json *terminal = given(request, "pty");
    if (read_switch(request, "background", &request->is_background) < 0 ||
        read_switch(request, "live", &request->is_live) < 0)
        return -1;
    request->is_live |= request->is_background;
    if (terminal && terminal->type == JSON_TRUE)
        request->terminal = (struct winsize){.ws_row = 24, .ws_col = 80};
    else if (terminal && terminal->type != JSON_FALSE && read_size(terminal, &request->terminal) < 0)
        return -1;
    if (request->terminal.ws_col && !request->is_live)
        return fail("pty goes with live or background");
    return request->is_live && request->line.input.size
               ? fail("a live request gets its stdin through its process")
               : 0;
}

static int read_surroundings(struct request *request)
{
    const struct json *cwd = given(request, "cwd"), *env = given(request, "env");
    if (cwd && (!(request->cwd = json_text(cwd)) || !*request->cwd))
        return request->bad_setting = "cwd", fail("cwd must be a path in the box");
    struct settings own = {0};
    int result = env ? settings_give_json(&own, SETTING(env), env) : 0;
    request->variables = own.env.from_flags;
    free(own.given.items);
    return result < 0 ? request->bad_setting = KEY(env), -1 : 0;
}

static int read_tools(struct request *request, const struct json *tools)
{
    request->tools = json_first(tools) ? tools : NULL;
    return tools_check(tools) < 0 ? request->bad_setting = "tools", -1 : 0;
}

static int read_run(struct request *request)
{
    const struct json *code = given(request, "code"), *argv = given(request, "argv");
    request->text = given(request, "text");
    if (request->text && request->text->type == JSON_FALSE)
        request->text = NULL;
    if (check_keys(request,
                   LIST("code", "language", "argv", "stdin", "stdin_base64", "timeout_s", "cpu_timeout_s",
                        "cwd", "env", "collect", "live", "background", "pty", "id", "text", "tools"),
                   "a request has code or argv, and may have language, stdin, stdin_base64, timeout_s, "
                   "cpu_timeout_s, cwd, env, collect, live, background, pty, id, text and tools") < 0)
        return -1;
    if ((request->collect = given(request, "collect")) && collect_check(request->collect) < 0)
        return -1;
    if (!code == !argv)
        return fail("give one of code and argv, " REQUEST_EXAMPLE);
    if (read_seconds(request, KEY(timeout), &request->timeout) < 0 ||
        read_seconds(request, KEY(cpu_timeout), &request->cpu_timeout) < 0 ||
        read_tools(request, given(request, "tools")) < 0 || read_surroundings(request) < 0 ||
        read_liveness(request) < 0)
        return -1;
    return (argv ? read_argv(request, argv) : read_code(request, code)) < 0 ? -1 : check_input(request);
}

static int read_true(const struct json *value)
{
    return value->type == JSON_TRUE ? 0 : fail("%s can only be true", value->key);
}

static int read_action_value(struct request *request, const struct json *value)
{
    struct action *action = &request->action;
    switch (action->kind) {
    case ACTION_WRITE:
        return check_input(request);
    case ACTION_RESIZE:
        return read_size(value, &request->terminal);
    case ACTION_SIGNAL:
        return read_number(value, "the signal", NSIG - 1, &action->number);
    case ACTION_PUBLISH:
    case ACTION_AWAIT_PORT:
        return read_number(value, "the port", 65535, &action->number);
    default:
        return read_true(value);
    }
}

/* Returns 0 for a line that is none. */
static int read_action(struct request *request)
{
    static const struct {
        const char *key;
        enum action_kind kind;
    } actions[] = {
        {"view", ACTION_VIEW},          {"publish", ACTION_PUBLISH},         {"stdin", ACTION_WRITE},
        {"stdin_base64", ACTION_WRITE}, {"close_stdin", ACTION_CLOSE_STDIN}, {"size", ACTION_RESIZE},
        {"signal", ACTION_SIGNAL},      {"port", ACTION_AWAIT_PORT}};
    static const char expected[] =
        "process goes with one of stdin, stdin_base64, close_stdin, size, signal and port";
    const struct json *process = given(request, "process");
    for (size_t i = 0; i < COUNT(actions); i++) {
        const struct json *value = given(request, actions[i].key);
        if (!value || !process != (actions[i].kind < ACTION_WRITE))
            continue;
        request->action.kind = actions[i].kind;
        const char *more = actions[i].kind == ACTION_AWAIT_PORT ? "timeout_s" : NULL;
        if (check_keys(request, LIST("id", "process", value->key, more),
                       process ? expected : "this line takes only an id") < 0 ||
            (process && read_number(process, "process", INT32_MAX, &request->action.process) < 0) ||
            read_seconds(request, KEY(timeout), &request->timeout) < 0 ||
            read_action_value(request, value) < 0)
            return -1;
        return REQUEST_ACTION;
    }
    return process ? fail("%s", expected) : 0;
}

static int read_tool_answer(struct request *request, const struct json *call)
{
    static const char expected[] = "call goes with one of result, a string of JSON, and error, a message";
    const struct json *error = given(request, "error");
    request->tool_error = error && error->type == JSON_STRING ? error->text : NULL;
    if (check_keys(request, LIST("call", error ? "error" : "result"), expected) < 0 ||
        read_number(call, "call", INT64_MAX, &request->tool_call) < 0)
        return -1;
    return request->tool_error || request->line.code.len ? REQUEST_TOOL_ANSWER : fail("%s", expected);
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
    if (given(request, "call"))
        return read_tool_answer(request, given(request, "call"));
    if (str_is(key, "close"))
        return only->type == JSON_TRUE            ? REQUEST_CLOSE
               : str_is(json_text(only), "after") ? REQUEST_CLOSE_AFTER
                                                  : fail("expected {\"close\":true}");
    if (str_is(key, "cancel")) {
        request->id = is_id(only) ? only : NULL;
        return request->id || only->type == JSON_TRUE ? REQUEST_CANCEL
                                                      : fail("expected {\"cancel\":ID} or {\"cancel\":true}");
    }
    if (given(request, "id") && !request->id)
        return fail("id must be a number, or a string of at most 1024 bytes");
    return read_action(request) ?: read_run(request) < 0 ? -1 : REQUEST_RUN;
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
    strv_free(&request->variables);
    *request = (struct request){0};
}
