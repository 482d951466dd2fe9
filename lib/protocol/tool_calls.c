#include "protocol/tool_calls.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/units.h"
#include "base/utf8.h"

enum {
    NAME_LEN_MAX = 64,
    CALLS_MAX = 10000,
    CALLS_THAT_ARE_MANY = 16,
    RUNNING_MAX = 32,
    ARGUMENTS_MAX = 8 << 20,
    VALUES_MAX = 100000,
    DIGITS_MAX = 600,      /* Python can be set to refuse a number of over 640 */
    WEIGHT_MAX = 64 << 20, /* of all of a cell's arguments, which its client keeps */
    RESULT_MAX = 16 << 20,
    MESSAGE_MAX = 4000,
    PIECE_MAX = PACKET_MAX - 100, /* so that each piece of an answer is a frame of one packet */
    TAG_MAX = 20
};

/* While a tool runs, a deadline that is nearly due would come up again at once. */
#define LEAST_GRANT (20 * MS)

struct tool_call {
    int64_t number; /* as the client knows it, which no other call of this kern-cell has */
    char *tag;      /* as the runner knows it */
    char *name;
    char *arguments[2]; /* the JSON of those by position, and of those by name */
    struct tool_call *next;
};

static bool is_tool_name(const char *name)
{
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    return isalpha((unsigned char)*name) && !name[len] && len <= NAME_LEN_MAX;
}

int tools_check(const struct json *offered)
{
#define TOOLS_SHAPE "tools must map each name to an object, which may have a signature and a doc as strings"
    if (offered && offered->type != JSON_OBJECT && offered->type != JSON_NULL)
        return fail_about("tools", TOOLS_SHAPE);
    json_each (tool, offered) {
        if (!is_tool_name(tool->key))
            return fail_about("tools",
                              "code could not call the tool '%.80s'; give it a name of at most %d letters, "
                              "digits and underscores that starts with a letter",
                              tool->key, NAME_LEN_MAX);
        if (tool->type != JSON_OBJECT)
            return fail_about("tools", TOOLS_SHAPE);
        json_each (fact, tool)
            if (!str_in(fact->key, LIST("signature", "doc")) || !json_text(fact))
                return fail_about("tools", TOOLS_SHAPE);
    }
    return 0;
}

static void send_answer(struct frame_writer *to_box, const char *tag, const char *outcome, struct field text)
{
    for (;; text.data += PIECE_MAX, text.len -= PIECE_MAX) {
        struct buf fields = {0};
        bool is_last = text.len <= PIECE_MAX;
        field_add_text(&fields, tag);
        field_add_text(&fields, is_last ? outcome : "more");
        field_add(&fields, text.data, MIN(text.len, PIECE_MAX));
        frame_queue(to_box, FRAME_TOOL_ANSWER, &fields, NULL);
        if (is_last)
            return;
    }
}

static void send_error(struct frame_writer *to_box, const char *tag, const char *error)
{
    send_answer(to_box, tag, "error", (struct field){error, strnlen(error, MESSAGE_MAX)});
}

static bool has_long_number(const struct json *value)
{
    json_each (item, value)
        if ((item->type == JSON_NUMBER && item->len > DIGITS_MAX) || has_long_number(item))
            return true;
    return false;
}

/* The text goes on to the client as it is, so that nothing in it changes. Returns it on one line. */
static char *read_arguments(struct tool_calls *calls, struct field text, char opening)
{
    if (text.len > ARGUMENTS_MAX)
        return fail_null("the arguments are over %s of JSON; pass a large input as a file",
                         size_label(ARGUMENTS_MAX).text);
    if (!text.len || *text.data != opening || utf8_valid(text.data, text.len) < text.len)
        return fail_null("the arguments are not JSON");
    struct json_parser *parser = json_parser_new(VALUES_MAX);
    bool is_json = json_parser_add(parser, text.data, text.len) == 0 && json_parser_finish(parser) == 0;
    scoped_json tree = json_parser_end(parser);
    if (!is_json)
        return fail_null("the arguments are %s", last_error());
    if (has_long_number(tree))
        return fail_null("a number has over %d digits; pass it as a string", DIGITS_MAX);
    size_t weight = text.len + json_weight(tree);
    if (weight > WEIGHT_MAX - calls->weight)
        return fail_null("the arguments of this cell's tool calls are over %s in all",
                         size_label(WEIGHT_MAX).text);
    calls->weight += weight;
    char *line = xstrndup(text.data, text.len);
    for (char *at = line; (at = strpbrk(at, "\n\r\v\f"));)
        *at = ' ';
    return line;
}

static void call_free(struct tool_call *call)
{
    free(call->tag);
    free(call->name);
    free(call->arguments[0]);
    free(call->arguments[1]);
    free(call);
}

static int read_call(struct tool_calls *calls, struct field rest, struct tool_call *call)
{
    struct field name, by_position, by_name;
    if (!field_next(&rest, &name) || !field_next(&rest, &by_position) || !field_next(&rest, &by_name))
        return fail("that is no tool call");
    if (calls->count > CALLS_MAX)
        return fail("a cell may call tools %d times, and this one has", CALLS_MAX);
    call->name = xstrndup(name.data, MIN(name.len, NAME_LEN_MAX + 1));
    if (strlen(call->name) != name.len || !json_get(calls->offered, call->name))
        return fail("there is no tool of that name");
    return (call->arguments[0] = read_arguments(calls, by_position, '[')) &&
                   (call->arguments[1] = read_arguments(calls, by_name, '{'))
               ? 0
               : -1;
}

void tool_calls_take(struct tool_calls *calls, struct field fields, struct frame_writer *to_box)
{
    static int64_t taken;
    struct field tag;
    /* Refusals that a cell never reads must not pile up here. */
    if (!field_next(&fields, &tag) || tag.len > TAG_MAX || (++calls->count > CALLS_MAX && to_box->first))
        return;
    if (calls->count == CALLS_THAT_ARE_MANY)
        heap_keep_room();
    struct tool_call *call = xcalloc(1, sizeof *call);
    *call = (struct tool_call){++taken, xstrndup(tag.data, tag.len), .next = NULL};
    if (read_call(calls, fields, call) < 0) {
        send_error(to_box, call->tag, last_error());
        call_free(call);
        return;
    }
    *(calls->first ? &calls->last->next : &calls->first) = call;
    calls->last = call;
    calls->next_to_start = calls->next_to_start ?: call;
}

/* Brings `time_owed` up to date. */
static void count_time(struct tool_calls *calls)
{
    int64_t time = now();
    calls->time_owed += calls->running ? time - calls->running_since : 0;
    calls->running_since = time;
}

void tool_calls_start(struct tool_calls *calls, const struct events *events,
                      const struct frame_writer *to_box)
{
    /* Nor must results: a cell that has answers to read gets no more. */
    for (struct tool_call *call;
         (call = calls->next_to_start) && calls->running < RUNNING_MAX && !to_box->first;) {
        struct json_out *out = event_begin(events, "tool_call");
        json_put_int(out, "call", call->number);
        json_put_text(out, "name", call->name);
        json_put_verbatim(out, "args", call->arguments[0]);
        json_put_verbatim(out, "kwargs", call->arguments[1]);
        event_end(events, out);
        count_time(calls);
        calls->running++;
        calls->next_to_start = call->next;
    }
}

void tool_calls_answer(struct tool_calls *calls, int64_t number, struct field result, const char *error,
                       struct frame_writer *to_box)
{
    struct tool_call *call = calls->first, *before = NULL;
    for (; call != calls->next_to_start && call->number != number; call = call->next)
        before = call;
    if (call == calls->next_to_start)
        return;
    if (!error && result.len > RESULT_MAX) {
        error_set("the result is over %s of JSON; ask for less", size_label(RESULT_MAX).text);
        error = last_error();
    }
    if (error)
        send_error(to_box, call->tag, error);
    else
        send_answer(to_box, call->tag, "result", result);
    *(before ? &before->next : &calls->first) = call->next;
    calls->last = call == calls->last ? before : calls->last;
    call_free(call);
    count_time(calls);
    calls->running--;
}

void tool_calls_fail(struct tool_calls *calls, const char *error, struct frame_writer *to_box)
{
    for (const struct tool_call *call = calls->first; call; call = call->next)
        send_error(to_box, call->tag, error);
    count_time(calls);
    tool_calls_free(calls);
}

int64_t tool_calls_grant_time(struct tool_calls *calls)
{
    count_time(calls);
    if (calls->time_owed <= 0)
        return 0;
    int64_t grant = MAX(calls->time_owed, calls->running ? LEAST_GRANT : 0);
    calls->time_owed -= grant;
    return grant;
}

void tool_calls_free(struct tool_calls *calls)
{
    for (struct tool_call *call; (call = calls->first);) {
        calls->first = call->next;
        call_free(call);
    }
    calls->last = calls->next_to_start = NULL;
    calls->running = 0;
}
