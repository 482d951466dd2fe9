#include "mcp/errands.h"

#include <sys/param.h>

#include "base/clock.h"
#include "mcp/tools.h"

/* From the coming of a call, since clients give up after 60 s. One that has spent it behind others still gets
 * a glance. */
#define PATIENCE (50 * SECOND)
#define PORT_WAIT (30 * SECOND)
#define WRITE_WAIT (10 * SECOND)
/* Unless a call says how long to wait, it waits a glance for output, and returns at the first pause in that.
 */
#define GLANCE (2 * SECOND)
#define PAUSE (300 * MS)

/* Not every image has Bash. With -c, a lone command takes the shell's place, so the pid is its own. */
#define BASH_OR_SH "command -v bash >/dev/null && exec bash -c -- \"$1\"; exec sh -c -- \"$1\""

static const struct json *argument(const struct call *call, const char *name)
{
    const struct json *value = json_get(call->request.arguments, name);
    return value && value->type != JSON_NULL && value->type != JSON_FALSE ? value : NULL;
}

static long long port_of(const struct call *call)
{
    return mcp_whole(argument(call, "port"));
}

static void enter(struct call *call, int step, int64_t span)
{
    struct errand *errand = &call->errand;
    errand->step = step;
    errand->since = now();
    errand->until = MIN(errand->since + span, MAX(call->came + PATIENCE, errand->since + GLANCE));
}

static void listen_to_process(struct call *call)
{
    const struct json *wait = argument(call, "wait_s");
    int64_t span = wait ? (int64_t)MIN(strtod(wait->text, NULL) * (double)SECOND, (double)PATIENCE)
                   : call->request.tool == TOOL_STOP_PROCESS ? PATIENCE
                                                             : GLANCE;
    enter(call, ERRAND_LISTENS, span);
}

/* Takes over `remark`, and leaves out the steps but the last. */
static void conclude(struct call *call, bool failed, char *remark)
{
    call->errand.remark = remark;
    call->errand.failed = failed;
    listen_to_process(call);
}

static void launch(struct errands *errands, const struct call *call, struct process *process)
{
    struct json_out *out = link_begin(errands->link, &process->ticket);
    json_open_array(out, "argv");
    for (const char *const *word = LIST("sh", "-c", BASH_OR_SH, "sh"); *word; word++)
        json_put_text(out, NULL, *word);
    json_put_value(out, NULL, argument(call, "command"));
    json_close_array(out);
    json_put_bool(out, "background", true);
    if (argument(call, "pty")) {
        json_put_bool(out, "pty", true);
        /* A program that moves the cursor leaves nothing that a model can read. */
        json_open_object(out, "env");
        json_put_text(out, "TERM", "dumb");
        json_close_object(out);
    }
    json_open_object(out, "text");
    json_put_text(out, "style", "process");
    json_close_object(out);
    link_send(errands->link, out);
}

static void publish(struct errands *errands, struct call *call)
{
    struct json_out *out = link_begin(errands->link, &call->errand.ticket);
    json_put_int(out, "publish", port_of(call));
    link_send(errands->link, out);
    enter(call, ERRAND_PUBLISHES, PATIENCE);
}

static void ask(struct errands *errands, struct call *call, const struct process *process, int step)
{
    struct json_out *out = link_begin(errands->link, &call->errand.ticket);
    json_put_int(out, "process", process->in_cell);
    if (step == ERRAND_WRITES) {
        json_put_value(out, "stdin", argument(call, "text"));
    } else if (step == ERRAND_CLOSES) {
        json_put_bool(out, "close_stdin", true);
    } else {
        json_put_int(out, "port", port_of(call));
        json_put_int(out, "timeout_s", PATIENCE / SECOND); /* the call withdraws it sooner */
    }
    link_send(errands->link, out);
    enter(call, step, step == ERRAND_AWAITS_PORT ? PORT_WAIT : WRITE_WAIT);
}

void errand_begin(struct errands *errands, struct call *call)
{
    enum mcp_tool tool = call->request.tool;
    if (tool == TOOL_GET_URL) {
        publish(errands, call);
        return;
    }
    if (tool == TOOL_READ_PROCESS && !argument(call, "process")) {
        listen_to_process(call);
        return;
    }
    struct process *process = tool == TOOL_START_PROCESS
                                  ? processes_add(&errands->processes, argument(call, "command")->text)
                                  : processes_find(&errands->processes, mcp_whole(argument(call, "process")));
    if (!process) {
        conclude(call, true, xstrdup(last_error()));
        return;
    }
    call->errand.process = process->number;
    if (tool == TOOL_START_PROCESS)
        launch(errands, call, process);
    if (tool == TOOL_STOP_PROCESS && !process->ending)
        link_withdraw(errands->link, process->ticket);
    if (tool == TOOL_START_PROCESS || tool == TOOL_WRITE_PROCESS)
        enter(call, ERRAND_AWAITS_PROCESS, PATIENCE);
    else
        listen_to_process(call);
}

static bool follows_a_write(const struct errands *errands, const struct call *call)
{
    for (const struct call *other = errands->calls->first; other != call; other = other->next)
        if (other->request.tool == TOOL_WRITE_PROCESS && other->errand.process == call->errand.process &&
            other->errand.step != ERRAND_LISTENS)
            return true;
    return false;
}

static void await_process(struct errands *errands, struct call *call, const struct process *process)
{
    bool writes = call->request.tool == TOOL_WRITE_PROCESS;
    /* Also if it has ended by now, since it may have left a server running. */
    if (argument(call, "port") && process->in_cell)
        ask(errands, call, process, ERRAND_AWAITS_PORT);
    else if (process->ending)
        conclude(call, writes, writes ? xstrdup("Nothing was written.") : NULL);
    else if (!process->in_cell || (writes && follows_a_write(errands, call)))
        return;
    else if (argument(call, "text"))
        ask(errands, call, process, ERRAND_WRITES);
    else if (argument(call, "close"))
        ask(errands, call, process, ERRAND_CLOSES);
    else
        listen_to_process(call);
}

static void withdraw(struct errands *errands, struct errand *errand)
{
    if (errand->ticket)
        link_withdraw(errands->link, errand->ticket);
    errand->ticket = 0;
}

static void give_up(struct errands *errands, struct call *call)
{
    int step = call->errand.step;
    withdraw(errands, &call->errand);
    if (step == ERRAND_AWAITS_PORT)
        conclude(call, false,
                 xasprintf("Nothing listens on port %lld yet. Follow the process with read_process, and call "
                           "get_url once it is ready.",
                           port_of(call)));
    else if (step == ERRAND_WRITES || step == ERRAND_CLOSES)
        conclude(call, true,
                 xstrdup("The process is not reading its input. It may have got the start of the "
                         "text, and the rest was dropped."));
    else
        conclude(call, true, xstrdup("The sandbox is busy, and has not got to this; try again later."));
}

static void take_answer(struct errands *errands, struct call *call, const struct json *event)
{
    struct errand *errand = &call->errand;
    const struct process *process = processes_find(&errands->processes, errand->process);
    errand->ticket = 0;
    if (!str_is(json_get_text(event, "event"), "done")) {
        scoped_str why =
            model_phrase(json_get_text(event, "message") ?: "the sandbox's own process has ended", 1000);
        conclude(call, true,
                 xasprintf("%s: %s.", argument(call, "port") ? "There is no URL" : "The write failed", why));
    } else if (errand->step == ERRAND_AWAITS_PORT) {
        publish(errands, call);
    } else if (errand->step == ERRAND_PUBLISHES) {
        conclude(
            call, false,
            xasprintf("The user can open http://%s while something listens on port %lld. Code in the sandbox "
                      "uses localhost:%lld instead.",
                      json_get_text(event, "host"), port_of(call), port_of(call)));
        /* A server that listens may have nothing to say. */
        enter(call, ERRAND_LISTENS, PAUSE);
    } else if (errand->step == ERRAND_WRITES && argument(call, "close") && process) {
        ask(errands, call, process, ERRAND_CLOSES);
    } else {
        listen_to_process(call);
    }
}

void errands_take_event(void *context, const struct json *event)
{
    struct errands *errands = context;
    processes_take_event(&errands->processes, event);
    for (struct call *call = errands->calls->first; call; call = call->next)
        if (call->errand.ticket && (!event || call->errand.ticket == json_get_count(event, "id")))
            take_answer(errands, call, event);
}

static int64_t end_of_listening(const struct call *call, const struct process *process)
{
    const struct errand *errand = &call->errand;
    if (!process || process->ending)
        return 0;
    /* What came before a write is no answer to it. */
    bool has_news = process->heard > (call->request.tool == TOOL_WRITE_PROCESS ? errand->since : 0);
    bool waits_for_end = argument(call, "wait_s") || call->request.tool == TOOL_STOP_PROCESS;
    return has_news && !waits_for_end ? MIN(errand->until, process->heard + PAUSE) : errand->until;
}

static char *reply(struct errands *errands, const struct call *call, struct process *process)
{
    const struct errand *errand = &call->errand;
    scoped_buf text = {0};
    if (process)
        process_report(process, errand->remark, &text);
    else if (errand->remark)
        buf_printf(&text, "%s", errand->remark);
    else
        processes_list(&errands->processes, &text);
    bool has_failed = process && process->failed && call->request.tool != TOOL_STOP_PROCESS;
    return mcp_content_end(mcp_content_begin(&call->request), text.data, errand->failed || has_failed);
}

char *errand_advance(struct errands *errands, struct call *call, int64_t *due)
{
    struct errand *errand = &call->errand;
    struct process *process = errand->process ? processes_find(&errands->processes, errand->process) : NULL;
    if (errand->process && !process) {
        withdraw(errands, errand);
        return mcp_content_end(mcp_content_begin(&call->request), last_error(), true);
    }
    if (process && errand->step == ERRAND_AWAITS_PROCESS)
        await_process(errands, call, process);
    if (errand->step != ERRAND_LISTENS && now() >= errand->until)
        give_up(errands, call);
    int64_t until = errand->step == ERRAND_LISTENS ? end_of_listening(call, process) : errand->until;
    if (errand->step == ERRAND_LISTENS && now() >= until)
        return reply(errands, call, process);
    *due = MIN(*due, until);
    return NULL;
}

void errand_cancel(struct errands *errands, struct call *call)
{
    const struct process *process = processes_find(&errands->processes, call->errand.process);
    withdraw(errands, &call->errand);
    /* The model will never learn its number. */
    if (call->request.tool == TOOL_START_PROCESS && process && !process->ending)
        link_withdraw(errands->link, process->ticket);
}
