#include "cell/exchange.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "cell/outcome.h"
#include "protocol/collect.h"
#include "spec/wording.h"

#define INIT_FAILED "the init code of a new kernel did not complete, so this cell was not run"

enum {
    CHUNK = 64 << 10,
    PACKETS_AT_ONCE = 64,     /* so that a flood holds off no cancel */
    PACKETS_QUEUED_MAX = 512, /* more than a socket holds */
    PACKETS_LEFT_MAX = 1 << 16
};

struct kernel *exchange_kernel(const struct exchange *exchange)
{
    const struct language *language = exchange->request.language;
    return exchange->peer->settings.kernel && language && language->can_wait && !exchange->request.is_live
               ? &exchange->peer->kernel
               : NULL;
}

static int check(struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    if (exchange_kernel(exchange) && exchange->peer->settings.workspace_per_call)
        return fail("a kernel keeps its workspace, so it cannot have one for each call");
    if (exchange_kernel(exchange) && request->line.input.size)
        return fail("a kernel's cell has no stdin; put the data in a file or in the code");
    if (exchange_kernel(exchange) && (request->cwd || request->variables.count))
        return fail("a kernel's cell has no cwd or env of its own; use os.chdir and os.environ");
    /* A named workspace has guards, which only kern-files keeps to. */
    if (request->collect &&
        (!exchange->peer->settings.workspace_per_call || exchange->peer->settings.workspace))
        return fail(
            "collect is for a request with a private workspace of its own; use kern-files for others");
    if (request->is_live && !exchange->peer->settings.persist)
        return exchange->request.bad_setting = KEY(persist),
               fail("a process that runs beside other calls needs a box that lasts; open the sandbox with %s",
                    WORD(persist));
    if (!request->text)
        return 0;
    exchange->transcript = transcript_new(request->text, request->language ? request->language->name : NULL);
    return exchange->transcript ? 0 : -1;
}

struct exchange *exchange_new(struct peer *peer, struct request *request, struct pool *pool,
                              struct tracker *tracker)
{
    struct exchange *exchange = xcalloc(1, sizeof *exchange);
    *exchange = (struct exchange){
        .peer = peer, ++peer->lines, *request, {&peer->writer, request->id}, .pool = pool, tracker};
    *request = (struct request){0};
    exchange->tool_calls.offered = exchange->request.tools;
    peer->requests++;
    peer->waiting++;
    peer->waiting_weight += exchange->request.line.weight;
    if (exchange->request.kind == REQUEST_RUN && check(exchange) < 0)
        request_refuse(&exchange->request);
    return exchange;
}

void exchange_leave_queue(struct exchange *exchange)
{
    if (exchange->phase != EXCHANGE_WAITING)
        return;
    exchange->peer->waiting--;
    exchange->peer->waiting_weight -= exchange->request.line.weight;
}

void exchange_end(struct exchange *exchange)
{
    exchange_leave_queue(exchange);
    cell_file_remove(&exchange->file);
    overseen_call_end(&exchange->overseen, NULL);
    if (exchange->box)
        pool_give_back(exchange->pool, exchange->box, exchange_kernel(exchange), false);
    exchange->box = NULL;
    exchange->peer->requests -= exchange->phase != EXCHANGE_OVER;
    exchange->phase = EXCHANGE_OVER;
}

void exchange_free(struct exchange *exchange)
{
    if (exchange->mark)
        tracker_cancel(exchange->tracker, exchange->mark);
    tracker_free(exchange->own_tracker);
    free(exchange->why_slow);
    transcript_free(exchange->transcript);
    for (size_t i = 0; i < COUNT(exchange->streams); i++)
        buf_free(&exchange->streams[i].held);
    claims_free(&exchange->claims);
    tool_calls_free(&exchange->tool_calls);
    request_free(&exchange->request);
    free(exchange);
}

/* A verdict that no supervisor gave. */
static struct json *own_verdict(const struct exchange *exchange, enum fault fault, const char *setting,
                                const char *message)
{
    struct verdict verdict = {.image = exchange->peer->settings.image};
    verdict_blame(&verdict, fault, fault == FAULT_KILLED ? SIGKILL : 0, setting, "%s", message);
    scoped_str line = verdict_json(&verdict);
    verdict_free(&verdict);
    return json_parse(line, strlen(line));
}

/* Returns the note, or NULL. Nobody may ever read the verdict of a process in the background. */
static char *take_lost_state(const struct exchange *exchange, const struct json *verdict)
{
    struct lasting_box *lasting = &exchange->pool->lasting;
    struct kernel *kernel = exchange->phase == EXCHANGE_WAITING ? NULL : exchange_kernel(exchange);
    scoped_str of_kernel = kernel ? str_take(&kernel->lost_state) : NULL;
    if (json_first(json_get(verdict, "fault")))
        lasting_box_check(lasting);
    if (!lasting->lost_state)
        return str_take(&of_kernel);
    char *note =
        xasprintf("the sandbox's box has ended, and all its processes with it: %s", lasting->lost_state);
    if (!exchange->request.is_background)
        free(str_take(&lasting->lost_state));
    return note;
}

static void conclude(struct exchange *exchange, struct outcome *outcome)
{
    scoped_str lost_state = take_lost_state(exchange, outcome->verdict);
    outcome->claims = &exchange->claims;
    outcome->note = exchange->is_in_init ? INIT_FAILED : lost_state;
    outcome->has_runner = exchange->request.language && exchange->request.language->greet;
    outcome->is_forked = exchange->is_forked;
    outcome->why_slow = exchange->why_slow;
    outcome->state_lost |= lost_state != NULL;
    outcome->sandbox = exchange->pool->supervisor->sandbox;
    outcome->guard_topics = exchange->guard_topics;
    outcome_send(outcome, &exchange->peer->settings, exchange->transcript, &exchange->events);
    strv_free(&exchange->pool->supervisor->sandbox->warnings);
    line_flush(exchange->events.writer);
    changes_free(&outcome->changes);
    exchange_end(exchange);
}

void exchange_refuse(struct exchange *exchange, enum fault fault, const char *setting, const char *message)
{
    if (exchange->request.kind == REQUEST_ACTION) {
        event_error(&exchange->events, "request", setting ?: "", message);
        exchange_end(exchange);
        return;
    }
    scoped_json verdict = own_verdict(exchange, fault, setting, message);
    conclude(exchange, &(struct outcome){.verdict = verdict});
}

/* The deadline counts from when the request began, whenever the supervisor hears of it. */
void exchange_command(struct exchange *exchange, const char *next)
{
    scoped_buf lines = {0};
    int64_t cpu = exchange->request.cpu_timeout ?: exchange->peer->settings.cpu_timeout;
    if (exchange->is_in_init)
        cpu = exchange->peer->settings.cpu_timeout;
    if (exchange->unannounced)
        buf_printf(&lines, "%s %lld.%09lld %lld %lld.%09lld\n",
                   exchange_kernel(exchange) ? "start-soft" : "start",
                   (long long)(exchange->timeout / SECOND), (long long)(exchange->timeout % SECOND),
                   (long long)exchange->unannounced, (long long)(cpu / SECOND), (long long)(cpu % SECOND));
    if (exchange->unannounced && exchange_kernel(exchange))
        buf_printf(&lines, "grace %lld\n", (long long)exchange->peer->settings.interrupt_grace);
    buf_add(&lines, next, strlen(next));
    exchange->unannounced = 0;
    /* If this fails the supervisor has ended, and its verdict or its silence will tell. */
    send(exchange->box->fds[BOX_CONTROL], lines.data, lines.len, MSG_NOSIGNAL);
}

static void cancel_running(struct exchange *exchange, const char *why)
{
    if (exchange->claims.done)
        return;
    const struct peer *peer = exchange->peer;
    scoped_buf lines = {0};
    if (exchange->box->is_kernel)
        cell_box_send(exchange->box, FRAME_INTERRUPT, &(struct buf){0}, NULL);
    /* Nobody should wait long for variables that are about to go. */
    if (exchange->box->is_kernel && peer->has_ended && peer->settings.interrupt_grace > SECOND)
        buf_printf(&lines, "grace %lld\n", (long long)SECOND);
    buf_printf(&lines, "cancel %s\n", why);
    exchange_command(exchange, lines.data);
}

void exchange_feed(struct exchange *exchange)
{
    struct spool *input = &exchange->request.line.input;
    int *fd = &exchange->box->fds[BOX_STDIN];
    exchange->awaits_room = false;
    if (exchange->request.is_live || spool_feed(input, *fd))
        return;
    if (input->is_unreadable) {
        /* The pipe stays open, so that the program does not take a part for the whole. */
        cancel_running(exchange, "its stdin could not be read back from TMPDIR");
        return;
    }
    fd_drop(fd);
    spool_free(input);
}

/* Otherwise the runner would wait for the rest, and the code would be blamed for a timeout. */
void exchange_check_frames(struct exchange *exchange)
{
    if (exchange->box->frames.has_failed)
        cancel_running(exchange, "its code could not be sent to the box");
}

void exchange_take_output(struct exchange *exchange, int stream, const char *data, size_t len)
{
    if (exchange->is_in_init)
        return;
    capture_add(&exchange->streams[stream - BOX_STDOUT], &exchange->events, data, len);
    if (exchange->transcript)
        transcript_output(exchange->transcript, stream, data, len);
}

/* Tells the client of a live request that its process has started, once that is so. */
void exchange_announce(struct exchange *exchange)
{
    static uint32_t started;
    if (!exchange->request.is_live || exchange->process || !exchange->box->init ||
        exchange->phase != EXCHANGE_RUNNING)
        return;
    struct json_out *out = event_begin(&exchange->events, "started");
    json_put_int(out, "process", exchange->process = ++started);
    json_put_int(out, "pid", exchange->box->pid_in_box);
    event_end(&exchange->events, out);
}

int64_t exchange_watch(const struct exchange *exchange, struct pollfd fds[BOX_FDS])
{
    const struct cell_box *box = exchange->box;
    bool is_building = exchange->phase != EXCHANGE_RUNNING, is_done = exchange->claims.done;
    bool is_quiet = is_building || exchange->unannounced || now() < exchange->wait_until;
    for (int i = 0; i < BOX_FDS; i++)
        fds[i] = (struct pollfd){is_building && i != BOX_CONTROL ? -1 : box->fds[i],
                                 i == BOX_STDIN ? POLLOUT : POLLIN, 0};
    /* What a finished cell has left in its pipes is read with the verdict. */
    bool is_held_back =
        exchange->request.is_live && (!exchange->process || peer_is_backed_up(exchange->peer));
    if (is_quiet || is_done || is_held_back)
        fds[BOX_STDOUT].fd = fds[BOX_STDERR].fd = -1;
    if (is_done)
        fds[BOX_CHANNEL].fd = -1;
    if (exchange->request.line.input.is_unreadable || (exchange->request.is_live && !exchange->awaits_room))
        fds[BOX_STDIN].fd = -1;
    if (box->frames.first)
        fds[BOX_CHANNEL].events |= POLLOUT;
    return MIN(is_quiet && !is_done ? exchange->wait_until : NEVER,
               exchange->overseen.oversight ? exchange->overseen_until : NEVER);
}

/* Returns how much it read. */
static size_t read_output(struct exchange *exchange, int stream)
{
    static char chunk[CHUNK];
    int *fd = &exchange->box->fds[stream];
    ssize_t len = *fd < 0 ? -1 : read(*fd, chunk, sizeof chunk);
    if (len == 0 || (len < 0 && *fd >= 0 && errno == EIO)) /* the second is how a terminal ends */
        fd_drop(fd);
    if (len <= 0)
        return 0;
    exchange_take_output(exchange, stream, chunk, (size_t)len);
    return (size_t)len;
}

/* What has been written by now, and no more: a kernel's threads may never stop. */
static void catch_up(struct exchange *exchange)
{
    for (int stream = BOX_STDOUT; stream <= BOX_STDERR; stream++) {
        int left = 0;
        if (exchange->request.terminal
                .ws_col) /* which gives a little at a time, and does not say how much it has */
            left = 2 * CHUNK;
        else if (read_output(exchange, stream) == CHUNK)
            ioctl(exchange->box->fds[stream], FIONREAD, &left);
        for (size_t len; left > 0 && (len = read_output(exchange, stream));)
            left -= (int)len;
    }
}

void exchange_relay_tools(struct exchange *exchange)
{
    struct tool_calls *calls = &exchange->tool_calls;
    struct cell_box *box = exchange->box;
    /* The deadline would wait for ever. */
    if (calls->first && (!peer_has_room(exchange->peer) || exchange->peer->writer.broken))
        tool_calls_fail(calls, "the caller takes no tool calls now", &box->frames);
    frame_flush(&box->frames, box->fds[BOX_CHANNEL]);
    exchange_check_frames(exchange);
    if (!exchange->cancelled && !exchange->has_expired && !exchange->claims.done) {
        tool_calls_start(calls, &exchange->events, &box->frames);
        line_flush(exchange->events.writer);
    }
}

static void take_done(struct exchange *exchange)
{
    struct claims *claims = &exchange->claims;
    if (exchange->is_in_init && claims->completed && !exchange->cancelled && !exchange->has_expired) {
        catch_up(exchange);
        exchange_run_after_init(exchange);
        return;
    }
    scoped_str ending = exchange->box->is_kernel ? xasprintf("stop %lld\n", (long long)claims->child_peak)
                                                 : xasprintf("exit %d\n", claims->exit_code);
    exchange_command(exchange, ending);
}

static void read_frames(struct exchange *exchange, int most)
{
    static char packet[PACKET_MAX + 1];
    struct claims *claims = &exchange->claims;
    int *channel = &exchange->box->fds[BOX_CHANNEL];
    for (ssize_t len; most-- && !claims->done && (len = recv(*channel, packet, sizeof packet, 0)) >= 0;) {
        /* The code can send an empty packet, which reads like the end. */
        struct pollfd end = {*channel, POLLRDHUP, 0};
        if (!len && poll(&end, 1, 0) > 0) {
            fd_drop(channel);
            return;
        }
        int kind = frame_take(&claims->reader, packet, (size_t)len);
        if (kind == FRAME_RESULT && !claims->results_cut)
            catch_up(exchange);
        if (kind == FRAME_TOOL_CALL)
            tool_calls_take(&exchange->tool_calls, frame_fields(&claims->reader), &exchange->box->frames);
        else if (kind != FRAME_RESULT || !exchange->is_in_init)
            claims_take(claims, kind, &exchange->events, exchange->transcript);
        if (claims->done)
            take_done(exchange);
    }
}

static void finish(struct exchange *exchange, const struct json *verdict)
{
    struct outcome outcome = {.verdict = verdict};
    /* A kernel whose init has failed is closed, so that the next cell gets one that tries it again. */
    bool running = json_get(verdict, "running") && !exchange->is_in_init;
    exchange->has_expired = true;
    if (exchange->phase == EXCHANGE_RUNNING) {
        read_frames(exchange, PACKETS_LEFT_MAX);
        catch_up(exchange);
    }
    /* An init may also end with sys.exit(0), which must not pass for the cell's success. */
    if (exchange->is_in_init)
        exchange->claims = (struct claims){exchange->claims.reader, .error = exchange->claims.error,
                                           .exit_code = exchange->claims.exit_code ?: 1};
    outcome.truncated = exchange->claims.results_cut || exchange->claims.reader.dropped;
    for (size_t i = 0; i < COUNT(exchange->streams); i++)
        outcome.truncated |= capture_end(&exchange->streams[i], &exchange->events);
    cell_file_remove(&exchange->file);
    if (exchange->mark)
        outcome.changes = tracker_end(exchange->tracker, exchange->mark);
    exchange->mark = NULL;
    if (exchange->request.collect)
        outcome.truncated |= collect_send(exchange->request.collect, &exchange->box->dirs->mounts.items[0],
                                          &exchange->events, &exchange->pool->supervisor->sandbox->warnings);
    overseen_call_end(&exchange->overseen, exchange->peer->settings.no_track_files ? NULL : &outcome.changes);
    const char *fault = json_get_text(json_get(verdict, "fault"), "type");
    bool never_ran =
        str_is(fault, fault_name(FAULT_STARTUP_FAILED)) || str_is(fault, fault_name(FAULT_EXEC_FAILED));
    outcome.state_lost =
        exchange->box->is_kernel && (!running || exchange->peer->kernel.is_doomed) && !never_ran;
    pool_give_back(exchange->pool, exchange->box, exchange_kernel(exchange), running);
    exchange->box = NULL;
    conclude(exchange, &outcome);
}

/* The cell may have finished in time while this process was busy with another, or have waited for tools. */
static void confirm_deadline(struct exchange *exchange)
{
    bool was_in_init = exchange->is_in_init;
    exchange->box->is_due = false;
    read_frames(exchange, PACKETS_QUEUED_MAX);
    if (exchange->claims.done || exchange->is_in_init != was_in_init)
        return;
    int64_t grant = tool_calls_grant_time(&exchange->tool_calls);
    scoped_str line = grant ? xasprintf("extend %lld\n", (long long)grant) : xstrdup("expire\n");
    exchange->has_expired = !grant;
    exchange_command(exchange, line);
}

static void read_news(struct exchange *exchange)
{
    struct cell_box *box = exchange->box;
    scoped_json verdict = NULL;
    enum box_news news = cell_box_read(box, &verdict);
    /* A kernel that has ended by now has variables to answer for. */
    bool is_building = exchange->phase != EXCHANGE_RUNNING && !box->is_kernel;
    exchange_announce(exchange);
    if (news == BOX_NO_NEWS) {
        if (exchange->phase == EXCHANGE_BUILDING && box->init)
            exchange_begin(exchange);
        else if (exchange->phase == EXCHANGE_MEASURING && !box->is_measuring)
            exchange_run(exchange);
        else if (box->is_due)
            confirm_deadline(exchange);
        return;
    }
    box->is_due = false;
    /* What kept that one from starting may be over, and a supervisor that was dying has been replaced. */
    if (is_building && (box->was_made_ahead || news == BOX_LOST) && !exchange->boxes_lost) {
        exchange_replace_box(exchange, NULL);
        return;
    }
    if (is_building && box->template) {
        const struct json *fault = json_get(verdict, "fault");
        const char *why = json_get_text(fault, "message") ?: "the template's child has ended";
        /* A fault that concerns a setting, such as a volume that is gone, is not the template's. */
        if (!json_get_text(fault, "setting"))
            templates_give_up(&exchange->pool->templates, box->template, why);
        exchange_replace_box(exchange, why);
        return;
    }
    if (news == BOX_LOST)
        verdict = own_verdict(
            exchange, FAULT_KILLED, NULL,
            "the process that watched the box was killed or could not start, and the box went with it");
    if (is_building)
        conclude(exchange, &(struct outcome){.verdict = verdict});
    else
        finish(exchange, verdict);
}

void exchange_advance(struct exchange *exchange, const struct pollfd fds[BOX_FDS])
{
    if (now() >= exchange->overseen_until)
        overseen_call_end(&exchange->overseen, NULL);
    if (exchange->phase == EXCHANGE_BUILDING && !fds[BOX_CONTROL].revents && now() >= exchange->wait_until) {
        static const char why[] = "the template does not answer";
        templates_give_up(&exchange->pool->templates, exchange->box->template, why);
        if (exchange->box->template)
            exchange_replace_box(exchange, why);
        else
            exchange_begin(exchange);
        return;
    }
    if (exchange->unannounced && now() >= exchange->wait_until)
        exchange_command(exchange, "");
    if (fds[BOX_STDIN].revents)
        exchange_feed(exchange);
    for (int stream = BOX_STDOUT; stream <= BOX_STDERR; stream++)
        if (fds[stream].revents)
            read_output(exchange, stream);
    if (fds[BOX_CHANNEL].revents & POLLOUT) {
        frame_flush(&exchange->box->frames, exchange->box->fds[BOX_CHANNEL]);
        exchange_check_frames(exchange);
    }
    if (fds[BOX_CHANNEL].revents & ~POLLOUT)
        read_frames(exchange, PACKETS_AT_ONCE);
    if (fds[BOX_CONTROL].revents)
        read_news(exchange);
}

static bool is_full(int fd)
{
    int unread = 0;
    return fd >= 0 && ioctl(fd, FIONREAD, &unread) == 0 && unread > CHUNK / 2;
}

void exchange_excuse(struct exchange *exchange, int64_t span)
{
    const struct cell_box *box = exchange->box;
    bool was_kept_waiting = (box->fds[BOX_STDIN] >= 0 && !exchange->request.is_live) || box->frames.first ||
                            is_full(box->fds[BOX_STDOUT]) || is_full(box->fds[BOX_STDERR]) ||
                            is_full(box->fds[BOX_CHANNEL]);
    if (exchange->phase != EXCHANGE_RUNNING || exchange->claims.done || !was_kept_waiting)
        return;
    scoped_str line = xasprintf("excuse %lld\n", (long long)span);
    exchange_command(exchange, line);
}

void exchange_signal(struct exchange *exchange, int signal)
{
    scoped_str line = xasprintf("signal %d\n", signal);
    if (signal == SIGKILL)
        cancel_running(exchange, "the caller killed it");
    else
        exchange_command(exchange, line);
}

void exchange_hand_over(struct exchange *exchange, struct peer *peer)
{
    exchange->peer->requests--;
    exchange->peer = peer;
    exchange->events.writer = &peer->writer;
    peer->requests++;
}

void exchange_cancel(struct exchange *exchange, const char *why)
{
    /* Any other box is closed, but a kernel must stay. */
    if (exchange->phase == EXCHANGE_MEASURING && exchange->box->is_kernel)
        exchange_run(exchange);
    exchange->cancelled = why;
    if (exchange->phase == EXCHANGE_BUILDING || exchange->phase == EXCHANGE_MEASURING)
        exchange_refuse(exchange, FAULT_KILLED, NULL, why);
    else if (exchange->phase == EXCHANGE_RUNNING)
        cancel_running(exchange, why);
}
