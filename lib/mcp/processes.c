#include "mcp/processes.h"

#include "base/base64.h"
#include "base/clock.h"
#include "text/model_text.h"

static void forget(struct process *process)
{
    free(process->command);
    free(process->ending);
    excerpt_free(&process->out);
    excerpt_free(&process->err);
}

struct process *processes_add(struct processes *processes, const char *command)
{
    if (processes->count == PROCESSES_MAX) {
        struct process *oldest = processes->items, *end = oldest + processes->count;
        while (oldest < end && !oldest->ending)
            oldest++;
        if (oldest == end)
            return fail_null("%d processes are running, and no more can; end one with stop_process",
                             PROCESSES_MAX);
        forget(oldest);
        memmove(oldest, oldest + 1, (size_t)(end - oldest - 1) * sizeof *oldest);
        processes->count--;
    }
    struct process *place = array_push(processes->items, processes->count);
    *place = (struct process){++processes->last_number, .command = model_phrase(command, 200),
                              .out.limit = EXCERPT_USUAL, .err.limit = EXCERPT_USUAL};
    return place;
}

struct process *processes_find(struct processes *processes, int64_t number)
{
    each_item (process, processes)
        if (process->number == number)
            return process;
    return fail_null(number <= processes->last_number
                         ? "process %lld has ended, and its output is no longer kept"
                         : "there is no process %lld; read_process with no arguments lists them",
                     (long long)number);
}

static void take_output(struct process *process, struct excerpt *stream, const struct json *event)
{
    const struct json *text = json_get(event, "text");
    const char *encoded = json_get_text(event, "base64");
    scoped_buf bytes = {0};
    if (json_get(event, "repeated"))
        return;
    if (text && text->text)
        excerpt_add(stream, text->text, text->len);
    else if (encoded && base64_decode(&bytes, encoded, strlen(encoded)) == 0)
        excerpt_add(stream, bytes.data, bytes.len);
    process->heard = now();
}

static void end(struct process *process, char *ending, bool failed)
{
    excerpt_end(&process->out);
    excerpt_end(&process->err);
    process->ending = ending;
    process->failed = failed;
}

static void take_event(struct process *process, const struct json *event)
{
    const char *kind = json_get_text(event, "event");
    if (str_is(kind, "started")) {
        process->in_cell = json_get_count(event, "process");
        process->pid = json_get_count(event, "pid");
    } else if (str_is(kind, "stdout") || str_is(kind, "stderr")) {
        take_output(process, str_is(kind, "stdout") ? &process->out : &process->err, event);
    } else if (str_is(kind, "verdict")) {
        end(process, xstrdup(json_get_text(event, "text") ?: ""),
            json_get_count(event, "exit_code") != 0 || json_first(json_get(event, "fault")));
    } else if (str_is(kind, "error")) {
        end(process, model_text_of_fault("exec_failed", 127, json_get_text(event, "message") ?: ""), true);
    }
}

void processes_take_event(struct processes *processes, const struct json *event)
{
    each_item (process, processes) {
        if (process->ending)
            continue;
        if (!event)
            end(process, model_text_of_fault("killed", 137, "the sandbox's own process has ended"), true);
        else if (process->ticket == json_get_count(event, "id"))
            take_event(process, event);
    }
}

void processes_list(const struct processes *processes, struct buf *text)
{
    if (!processes->last_number)
        buf_printf(text, "[sandbox note] No process has been started with start_process.");
    each_item (process, processes)
        buf_printf(text, "%sprocess %lld (%s%s): %s", text->len ? "\n" : "", (long long)process->number,
                   process->ending ? "ended" : "running", process->heard ? ", with unread output" : "",
                   process->command);
}

void processes_free(struct processes *processes)
{
    each_item (process, processes)
        forget(process);
    free(processes->items);
}

void process_report(struct process *process, const char *remark, struct buf *text)
{
    model_take_output(&process->out, &process->err, text);
    bool is_silent = !text->len;
    process->heard = 0;
    if (remark)
        buf_printf(text, "[sandbox note] %s\n", remark);
    buf_printf(text, "[sandbox note] Process %lld ", (long long)process->number);
    if (process->ending)
        buf_printf(text, "has ended.\n%s", process->ending);
    else if (process->in_cell)
        buf_printf(text, "is running, with pid %lld%s.", (long long)process->pid,
                   is_silent ? ", and has no new output" : "");
    else
        buf_printf(text, "has yet to start.");
}
