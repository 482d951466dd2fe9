#include "mcp/cell_link.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/units.h"
#include "text/model_excerpt.h"
#include "text/model_text.h"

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
    return child_finish(&link->child, 5 * SECOND);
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
    json_open_object(out, "text");
    json_put_text(out, "style", "mcp");
    json_close_object(out);
    json_close_object(out);
    line_queue(&link->requests, json_end(out));
    enter(link, LINK_BUSY);
}

void link_cancel(struct cell_link *link)
{
    line_queue(&link->requests, xstrdup("{\"cancel\":true}\n"));
}

static bool is_true(const struct json *value)
{
    return value && value->type == JSON_TRUE;
}

static char *reply_to_verdict(struct cell_link *link, const struct mcp_request *call,
                              const struct json *verdict)
{
    const char *text = json_get_text(verdict, "text");
    scoped_str told =
        xasprintf("%s%s",
                  link->state_lost ? "[sandbox note] Python was restarted before this call, so the "
                                     "variables and imports of earlier calls are gone.\n"
                                   : "",
                  text ? text : "");
    link->state_lost = false;
    struct json_out *out = mcp_content_begin(call);
    json_each (image, json_get(verdict, "images"))
        mcp_content_image(out, json_get_text(image, "mime"), json_get_text(image, "data"));
    bool failed = json_get_count(verdict, "exit_code") != 0 || json_get(json_get(verdict, "fault"), "type");
    return mcp_content_end(out, told, failed);
}

static char *reply_with_fault(const struct mcp_request *call, const char *type, int exit_code,
                              const char *message, bool state_lost)
{
    scoped_str text = model_text_of_fault(type, exit_code, message, state_lost);
    return mcp_content_end(mcp_content_begin(call), text, true);
}

char *link_refuse(struct cell_link *link, const struct mcp_request *call)
{
    scoped_str failure = str_take(&link->failure);
    return reply_with_fault(call, "startup_failed", 1, failure, false);
}

void link_watch(struct cell_link *link, struct pollfd fds[LINK_FDS])
{
    bool present = link->state != LINK_ABSENT;
    short events = present && line_flush(&link->requests) ? POLLIN | POLLOUT : POLLIN;
    fds[0] = (struct pollfd){.fd = present ? link->events.fd : -1, .events = events};
    fds[1] = (struct pollfd){.fd = present ? link->child.pidfd : -1, .events = POLLIN};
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
    } else if (link->state == LINK_OPENING && str_is(kind, "ready")) {
        enter(link, LINK_IDLE);
    } else if (link->state == LINK_OPENING && str_is(kind, "error") && message && !link->failure) {
        say("%s", message);
        link->failure = xstrdup(message);
        finish(link);
    } else if (link->state == LINK_BUSY && str_is(kind, "error") && message) {
        enter(link, LINK_IDLE);
        return call ? mcp_bad_arguments(call, message) : NULL;
    } else if (link->state == LINK_BUSY && str_is(kind, "verdict")) {
        enter(link, LINK_IDLE);
        link->state_lost |= !call && is_true(json_get(event, "state_lost"));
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
    if (state == LINK_OPENING)
        link->failure = str_take(&message);
    else if (state == LINK_BUSY && call)
        return reply_with_fault(call, "killed", 137, message, link->sandbox->has_kernel);
    else
        link->state_lost = link->sandbox->has_kernel;
    return NULL;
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
