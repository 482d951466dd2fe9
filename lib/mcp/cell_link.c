#include "mcp/cell_link.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/units.h"
#include "text/model_excerpt.h"
#include "text/model_text.h"

#define RUN_ID "run"

static void enter(struct cell_link *link, int state)
{
    link->state = state;
    link->since = now();
    free(str_take(&link->progress));
}

static int start(struct cell_link *link)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail("start kern-cell: %m");
    scoped_fd ours = ends[0];
    scoped_fd theirs = ends[1];
    pid_t pid = child_start(&link->child, "kern-cell", (int[]){theirs, theirs, STDERR_FILENO}, -1);
    if (pid < 0)
        return -1;
    if (pid == 0)
        _exit(link->sandbox->serve(link->sandbox->context));
    link->requests = line_writer_open(ours);
    link->events = (struct line_reader){.fd = fd_take(&ours), .limit = GIB};
    enter(link, LINK_OPENING);
    return 0;
}

/* Returns its exit code. kern-cell ends its boxes when its reader is gone. */
static int finish(struct cell_link *link)
{
    if (link->state == LINK_ABSENT)
        return 0;
    fd_drop(&link->events.fd);
    buf_free(&link->events.pending);
    buf_free(&link->requests.queue);
    enter(link, LINK_ABSENT);
    /* A named sandbox's relay has nothing to clean up, and would let the calls under way finish. */
    return child_finish(&link->child, link->sandbox->is_named ? 0 : 5 * SECOND);
}

void link_close(struct cell_link *link)
{
    finish(link);
    free(str_take(&link->failure));
}

void link_open(struct cell_link *link)
{
    if (start(link) < 0)
        link->failure = xstrdup(last_error());
}

void link_run(struct cell_link *link, const struct mcp_request *call)
{
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_each (argument, call->arguments)
        json_put_value(out, argument->key, argument);
    json_put_text(out, "id", RUN_ID);
    json_open_object(out, "text");
    json_put_text(out, "style", "mcp");
    json_put_text(out, "process_tool", link->sandbox->lasts ? "start_process" : NULL);
    json_close_object(out);
    link_send(link, out);
    enter(link, LINK_BUSY);
}

void link_cancel(struct cell_link *link)
{
    line_queue(&link->requests, xstrdup("{\"cancel\":\"" RUN_ID "\"}\n"));
}

struct json_out *link_begin(struct cell_link *link, int64_t *ticket)
{
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_int(out, "id", *ticket = ++link->tickets);
    return out;
}

void link_send(struct cell_link *link, struct json_out *request)
{
    json_close_object(request);
    line_queue(&link->requests, json_end(request));
}

void link_withdraw(struct cell_link *link, int64_t ticket)
{
    line_queue(&link->requests, xasprintf("{\"cancel\":%lld}\n", (long long)ticket));
}

static bool is_true(const struct json *value)
{
    return value && value->type == JSON_TRUE;
}

/* What a verdict's state_lost means. */
static const char *loss_of_state(const struct mcp_sandbox *sandbox)
{
    if (!sandbox->has_kernel)
        return "The sandbox was restarted before this call, which ended the processes that were running "
               "then.";
    return sandbox->lasts
               ? "Python was restarted before this call, so the variables and imports of earlier calls "
                 "are gone, and background processes may have ended."
               : "Python was restarted before this call, so the variables and imports of earlier calls "
                 "are gone.";
}

/* What goes with a kern-cell, or NULL. */
static const char *loss_of_cell(const struct mcp_sandbox *sandbox)
{
    if (sandbox->is_named)
        return "The connection to the sandbox was lost. If the sandbox was stopped, its processes, URLs and "
               "variables are gone, and so are all files but those in a folder of the user's.";
    if (sandbox->lasts)
        return "The sandbox was restarted. The processes, URLs and variables from before that are gone, and "
               "so are the files in /tmp and the home. The workspace is kept.";
    return sandbox->has_kernel ? "Python was restarted: all variables and imports are gone." : NULL;
}

static char *with_loss(struct cell_link *link, const char *text)
{
    const char *loss = link->loss;
    link->loss = NULL;
    return loss ? xasprintf("[sandbox note] %s\n%s", loss, text) : xstrdup(text);
}

static char *reply_to_verdict(struct cell_link *link, const struct mcp_request *call,
                              const struct json *verdict)
{
    scoped_str told = with_loss(link, json_get_text(verdict, "text") ?: "");
    struct json_out *out = mcp_content_begin(call);
    json_each (image, json_get(verdict, "images"))
        mcp_content_image(out, json_get_text(image, "mime"), json_get_text(image, "data"));
    bool failed = json_get_count(verdict, "exit_code") != 0 || json_get(json_get(verdict, "fault"), "type");
    return mcp_content_end(out, told, failed);
}

static char *reply_with_fault(struct cell_link *link, const struct mcp_request *call, const char *type,
                              int exit_code, const char *message)
{
    scoped_str text = model_text_of_fault(type, exit_code, message);
    scoped_str told = with_loss(link, text);
    return mcp_content_end(mcp_content_begin(call), told, true);
}

char *link_refuse(struct cell_link *link, const struct mcp_request *call)
{
    scoped_str failure = str_take(&link->failure);
    return reply_with_fault(link, call, "startup_failed", 1, failure);
}

void link_watch(struct cell_link *link, struct pollfd fds[LINK_FDS])
{
    bool present = link->state != LINK_ABSENT;
    short events = present && line_flush(&link->requests) ? POLLIN | POLLOUT : POLLIN;
    fds[0] = (struct pollfd){.fd = present ? link->events.fd : -1, .events = events};
    fds[1] = (struct pollfd){.fd = present ? link->child.pidfd : -1, .events = POLLIN};
}

static void take_ready(struct cell_link *link, const struct json *ready)
{
    struct mcp_sandbox *sandbox = link->sandbox;
    enter(link, LINK_IDLE);
    if (!sandbox->lasts)
        return;
    free(sandbox->workspace);
    sandbox->workspace = xstrdup(json_get_text(ready, "workspace") ?: "/");
    strv_free(&sandbox->file_options);
    json_get_texts(ready, "file_options", &sandbox->file_options);
}

static char *take_event(struct cell_link *link, const struct json *event, const struct mcp_request *call,
                        bool *progressed)
{
    const char *kind = json_get_text(event, "event"), *message = json_get_text(event, "message");
    if (str_is(kind, "progress") && message) {
        free(link->progress);
        link->progress = model_phrase(message, 300);
        say("%s", link->progress);
        *progressed = true;
    } else if (json_get_count(event, "id") > 0) {
        link->on_event(link->context, event);
    } else if (link->state == LINK_OPENING && str_is(kind, "ready")) {
        take_ready(link, event);
    } else if (link->state == LINK_OPENING && str_is(kind, "error") && message && !link->failure) {
        say("%s", message);
        link->failure = xstrdup(message);
        finish(link);
    } else if (link->state == LINK_BUSY && str_is(kind, "error") && message) {
        enter(link, LINK_IDLE);
        return call ? mcp_bad_arguments(call, message) : NULL;
    } else if (link->state == LINK_BUSY && str_is(kind, "verdict")) {
        enter(link, LINK_IDLE);
        if (!call && !link->loss && is_true(json_get(event, "state_lost")))
            link->loss = loss_of_state(link->sandbox);
        return call ? reply_to_verdict(link, call, event) : NULL;
    }
    return NULL;
}

static char *take_end(struct cell_link *link, const struct mcp_request *call)
{
    int state = link->state, exit_code = finish(link);
    scoped_str message = xasprintf(
        "the sandbox's own process ended with exit code %d; the next call starts another", exit_code);
    say("%s", message);
    link->on_event(link->context, NULL);
    if (state == LINK_OPENING)
        link->failure = str_take(&message);
    else
        link->loss = loss_of_cell(link->sandbox);
    return state == LINK_BUSY && call ? reply_with_fault(link, call, "killed", 137, message) : NULL;
}

char *link_serve(struct cell_link *link, const struct pollfd fds[LINK_FDS], const struct mcp_request *call,
                 bool *progressed)
{
    /* Its children may hold the socket for a while. What it has written can still be read. */
    if (fds[1].revents)
        shutdown(link->events.fd, SHUT_RD);
    if (!(fds[0].revents & ~POLLOUT))
        return NULL;
    line_fill(&link->events);
    char *reply = NULL, *line;
    size_t len;
    for (enum line_status status;
         link->state != LINK_ABSENT && (status = line_next(&link->events, &line, &len));) {
        scoped_json event = status == LINE_READY ? json_parse(line, len) : NULL;
        char *made = status == LINE_END ? take_end(link, call) : take_event(link, event, call, progressed);
        reply = made ? made : reply;
    }
    return reply;
}
