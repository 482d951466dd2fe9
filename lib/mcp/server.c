/* One process polls the client, one kern-cell and at most one kern-files, and waits for none of them. So a
 * ping or a cancel is seen at once, whatever runs. */
#include "mcp/server.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/units.h"
#include "mcp/calls.h"
#include "mcp/cell_link.h"
#include "mcp/errands.h"
#include "mcp/files.h"
#include "mcp/tools.h"

#define REQUEST_MAX (32 * MIB)
#define UNREAD_MAX (32 * MIB) /* with so much unsent, nothing new is taken on */
#define REPORT_EVERY (2 * SECOND)
/* kern-cell starts once the client has the tools, or after this, so that it does not slow the handshake. */
#define HANDSHAKE (100 * MS)
/* A start that takes longer is a pull or a set-up, even if it says nothing. */
#define USUAL_START (2 * SECOND)
/* For each call that is open when the input ends. Clients send SIGTERM 2 s after they close it. */
#define GRACE (1500 * MS)

struct server {
    struct calls calls; /* first, for on_cancel */
    struct line_reader requests;
    struct cell_link cell;
    struct file_job files;
    struct errands errands;
    struct call *running, *filing; /* what those two are busy with, unless it was cancelled */
    int signals, signal;
    int64_t warm_at, leave_at;
};

static void finish(struct server *server, struct call *call, char *reply)
{
    calls_finish(&server->calls, call, reply);
    if (server->leave_at != NEVER)
        server->leave_at = now() + GRACE;
}

static void on_cancel(struct calls *calls, struct call *call)
{
    struct server *server = (struct server *)calls;
    if (call == server->running) {
        link_cancel(&server->cell);
        server->running = NULL;
    } else if (mcp_is_process_tool(call->request.tool)) {
        errand_cancel(&server->errands, call);
    } else {
        file_job_stop(&server->files);
        server->filing = NULL;
    }
}

/* From when the calls that do without kern-cell need not wait for those ahead of them. */
static int64_t held_up_from(const struct cell_link *cell)
{
    return cell->progress ? 0 : cell->state == LINK_OPENING ? cell->since + USUAL_START : NEVER;
}

static bool needs_cell(const struct server *server, const struct call *call)
{
    enum mcp_tool tool = call->request.tool;
    if (mcp_is_process_tool(tool))
        return tool == TOOL_START_PROCESS || tool == TOOL_GET_URL;
    return tool == TOOL_RUN_CODE || (server->cell.sandbox->lasts && tool != TOOL_SHOW_CHANGES);
}

static bool is_on_errand(const struct call *call)
{
    return call->started && mcp_is_process_tool(call->request.tool);
}

/* Returns whether the next may start too. */
static bool start(struct server *server, struct call *call)
{
    call->started = true;
    if (mcp_is_process_tool(call->request.tool)) {
        errand_begin(&server->errands, call);
        return true;
    }
    if (call->request.tool == TOOL_RUN_CODE) {
        link_run(&server->cell, &call->request);
        server->running = call;
        return false;
    }
    if (file_job_start(&server->files, &call->request, server->cell.sandbox) < 0) {
        finish(server, call, mcp_content_end(mcp_content_begin(&call->request), last_error(), true));
        return true;
    }
    server->filing = call;
    return false;
}

/* Calls take effect in the order in which they came, so a client may write, run and read without waiting.
 * That of a process tool holds up no other once it has begun. Returns whether to try the next. */
static bool start_next(struct server *server)
{
    struct cell_link *cell = &server->cell;
    struct call *call = server->calls.first;
    while (call && is_on_errand(call))
        call = call->next;
    if (!call || server->filing)
        return false;
    if (!needs_cell(server, call))
        return start(server, call);
    if (cell->state == LINK_ABSENT && !cell->failure)
        link_open(cell);
    if (cell->failure) {
        finish(server, call, link_refuse(cell, &call->request));
        return true;
    }
    if (cell->state == LINK_IDLE)
        return start(server, call);
    if (now() < held_up_from(cell))
        return false;
    /* One that is about a process stays behind the call that may start it. */
    while (call && (needs_cell(server, call) || mcp_is_process_tool(call->request.tool)))
        call = call->next;
    return call && start(server, call);
}

/* Returns when the next of them is due. */
static int64_t run_errands(struct server *server)
{
    int64_t due = NEVER;
    for (struct call *call = server->calls.first, *next; call; call = next) {
        char *reply = is_on_errand(call) ? errand_advance(&server->errands, call, &due) : NULL;
        next = call->next;
        if (reply)
            finish(server, call, reply);
    }
    return due;
}

static char *progress_message(const struct server *server, const struct call *call)
{
    const struct cell_link *cell = &server->cell;
    long long seconds = (now() - cell->since) / SECOND;
    if (call == server->filing)
        return xstrdup("working on the file");
    if (is_on_errand(call))
        return xstrdup("waiting for the process");
    if (cell->progress || cell->state == LINK_OPENING)
        return xasprintf("getting the image ready for %llds%s%s", seconds, cell->progress ? "; " : "",
                         cell->progress ? cell->progress : "");
    if (call == server->running)
        return xasprintf("running for %llds", seconds);
    return xstrdup("waiting for an earlier call");
}

/* Returns when the next report is due. */
static int64_t report_progress(struct server *server, bool news)
{
    int64_t time = now(), next = NEVER;
    for (struct call *call = server->calls.first; call; call = call->next) {
        if (!call->request.progress_token)
            continue;
        bool first = !call->next_report, waits = needs_cell(server, call) && server->cell.progress;
        bool due = first ? waits : time >= call->next_report || (news && waits);
        if (due) {
            scoped_str message = progress_message(server, call);
            line_queue(&server->calls.replies, mcp_progress(&call->request, ++call->reports, message));
        }
        if (due || first)
            call->next_report = time + REPORT_EVERY;
        next = call->next_report < next ? call->next_report : next;
    }
    return next;
}

static void read_requests(struct server *server)
{
    char *line;
    size_t len;
    line_fill(&server->requests);
    for (enum line_status status; (status = line_next(&server->requests, &line, &len)) != LINE_NONE;) {
        if (status == LINE_END) {
            server->leave_at = now() + GRACE;
            return;
        }
        if (status == LINE_READY)
            calls_receive(&server->calls, line, len);
        else
            line_queue(&server->calls.replies,
                       mcp_error_reply(NULL, MCP_INVALID_REQUEST,
                                       "the line is longer than 32 MiB, and was skipped"));
    }
}

enum {
    AT_SIGNALS,
    AT_CLIENT_IN,
    AT_CLIENT_OUT,
    AT_FILES,
    AT_CELL,
    WATCHED = AT_CELL + LINK_FDS
};

/* Returns false if the client is gone, or a signal says to stop. */
static bool await(struct server *server, struct pollfd fds[WATCHED], int64_t until)
{
    struct line_writer *replies = &server->calls.replies;
    size_t unsent = line_flush(replies);
    bool listening = server->leave_at == NEVER && unsent < UNREAD_MAX;
    fds[AT_SIGNALS] = (struct pollfd){.fd = server->signals, .events = POLLIN};
    fds[AT_CLIENT_IN] = (struct pollfd){.fd = listening ? server->requests.fd : -1, .events = POLLIN};
    fds[AT_CLIENT_OUT] = (struct pollfd){.fd = replies->fd, .events = unsent ? POLLOUT : 0};
    fds[AT_FILES] = (struct pollfd){.fd = server->filing ? server->files.out : -1, .events = POLLIN};
    link_watch(&server->cell, &fds[AT_CELL]);
    struct timespec span = to_timespec(until - now());
    if (replies->broken || (ppoll(fds, WATCHED, until == NEVER ? NULL : &span, NULL) < 0 && errno != EINTR))
        return false;
    struct signalfd_siginfo info;
    if (fds[AT_SIGNALS].revents && read(server->signals, &info, sizeof info) > 0)
        server->signal = (int)info.ssi_signo;
    return !server->signal && !(fds[AT_CLIENT_OUT].revents & ~POLLOUT);
}

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Starts what can start. Returns when to look again, if nothing happens before. */
static int64_t advance(struct server *server, bool news)
{
    struct calls *calls = &server->calls;
    if (line_flush(&calls->replies) >= UNREAD_MAX)
        return server->leave_at;
    while (start_next(server))
        ;
    int64_t errands_due = run_errands(server);
    if (server->cell.since) /* after the first, one is started only for a call */
        server->warm_at = NEVER;
    if (server->warm_at != NEVER && server->leave_at == NEVER &&
        (calls->listed || now() >= server->warm_at)) {
        server->warm_at = NEVER;
        link_open(&server->cell);
    }
    int64_t held_up = held_up_from(&server->cell);
    int64_t until = earlier(errands_due, server->leave_at == NEVER ? server->warm_at : server->leave_at);
    return earlier(earlier(until, report_progress(server, news)), held_up > now() ? held_up : NEVER);
}

/* Returns whether the client still reads. */
static bool serve(struct server *server)
{
    struct pollfd fds[WATCHED];
    for (bool news = false;;) {
        int64_t until = advance(server, news);
        if (server->leave_at != NEVER && (!server->calls.first || now() >= server->leave_at))
            return true;
        if (!await(server, fds, until))
            return false;
        news = false;
        char *reply = link_serve(&server->cell, &fds[AT_CELL],
                                 server->running ? &server->running->request : NULL, &news);
        if (reply) {
            finish(server, server->running, reply);
            server->running = NULL;
        }
        if (fds[AT_FILES].revents && file_job_read(&server->files)) {
            finish(server, server->filing,
                   file_job_reply(&server->files, &server->filing->request, server->cell.sandbox));
            server->filing = NULL;
        }
        if (fds[AT_CLIENT_IN].revents)
            read_requests(server);
    }
}

static void say_goodbye(struct server *server)
{
    for (struct call *call; (call = server->calls.first);)
        finish(server, call,
               mcp_error_reply(call->request.id, MCP_INTERNAL_ERROR,
                               "the input ended before this call did; keep it open until the reply comes"));
    for (struct line_writer *replies = &server->calls.replies; line_flush(replies);) {
        struct pollfd fds[] = {{.fd = server->signals, .events = POLLIN},
                               {.fd = replies->fd, .events = POLLOUT}};
        if (poll(fds, 2, -1) < 0 || fds[0].revents)
            return;
    }
}

int mcp_catch_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    int fd = signalfd(-1, &set, SFD_CLOEXEC);
    return fd < 0 ? fail("watch for signals: %m") : fd;
}

int mcp_serve(struct mcp_sandbox *sandbox, int signals)
{
    struct server server = {
        .calls = {.peer = {MCP_2025_11_25, sandbox->description, sandbox->has_draft, sandbox->lasts},
                  .replies = line_writer_open(STDOUT_FILENO),
                  .on_cancel = on_cancel},
        .requests = {.fd = STDIN_FILENO, .limit = REQUEST_MAX},
        .cell = {.sandbox = sandbox, .on_event = errands_take_event, .context = &server.errands},
        .errands = {.link = &server.cell, .calls = &server.calls},
        .signals = signals,
        .warm_at = now() + HANDSHAKE,
        .leave_at = NEVER,
    };
    bool heard = serve(&server);
    link_close(&server.cell);
    file_job_stop(&server.files);
    processes_free(&server.errands.processes);
    if (heard)
        say_goodbye(&server);
    return server.signal ? 128 + server.signal : 0;
}
