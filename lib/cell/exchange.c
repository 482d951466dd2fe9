#include "cell/exchange.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "cell/outcome.h"
#include "spec/guard_words.h"
#include "spec/wording.h"

/* Output waits this long at first, so that a brief cell's whole answer wakes the caller once. A timer that
 * is due before the next tick would cost more than it saves. */
#define QUIET (5 * MS)

enum {
    CHUNK = 64 << 10,
    PACKETS_AT_ONCE = 64,     /* so that a flood holds off no cancel */
    PACKETS_QUEUED_MAX = 512, /* more than a socket holds */
    PACKETS_LEFT_MAX = 1 << 16
};

/* A box that takes longer to build is stuck. A forked one is replaced, and any other's deadline starts all
 * the same. */
#define BUILDING_MAX (5 * SECOND)
#define NO_DEADLINE (1000000000 * SECOND)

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
    peer->requests++;
    peer->waiting++;
    peer->waiting_weight += exchange->request.line.weight;
    if (exchange->request.kind == REQUEST_RUN && check(exchange) < 0)
        request_refuse(&exchange->request);
    return exchange;
}

static void leave_queue(struct exchange *exchange)
{
    if (exchange->phase != EXCHANGE_WAITING)
        return;
    exchange->peer->waiting--;
    exchange->peer->waiting_weight -= exchange->request.line.weight;
}

void exchange_end(struct exchange *exchange)
{
    leave_queue(exchange);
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
    outcome->note = lost_state;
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

/* In the directory where the cell starts, if that is in the workspace. */
static struct cell_file make_file(const struct request *request, const struct volume *workspace)
{
    const char *const *wanted = request->language->own_files;
    if (!request->cwd)
        return cell_file_make(workspace, &request->line.code, wanted);
    const char *below = *request->cwd == '/' ? path_below(request->cwd, workspace->target) : request->cwd;
    scoped_fd dir = below ? volume_open_path(workspace, "", O_PATH) : -1;
    scoped_fd start = dir < 0 ? -1 : open_resolved(dir, below, O_PATH | O_DIRECTORY);
    return cell_file_make(&(struct volume){.view = start}, &request->line.code, wanted);
}

static void send_cell(struct exchange *exchange)
{
    struct cell_box *box = exchange->box;
    char *token = exchange->claims.reader.token, side[16];
    struct buf fields = {0};
    const struct language *language = exchange->request.language;
    const struct volumes *mounts =
        box->dirs ? &box->dirs->mounts : &exchange->pool->supervisor->sandbox->mounts;
    exchange->file = make_file(&exchange->request, &mounts->items[0]);
    scoped_str name = xasprintf("%s%s", exchange->file.stem, language->extension);
    snprintf(token, TOKEN_LEN + 1, "%016llx", (unsigned long long)now() * 0x9e3779b97f4a7c15ULL);
    snprintf(side, sizeof side, "%d", exchange->transcript ? MODEL_IMAGE_SIDE : 0);
    field_add_text(&fields, token);
    field_add_text(&fields, side);
    field_add_text(&fields, name);
    cell_box_send(box, FRAME_CELL, &fields, &exchange->request.line.code);
}

/* For an interpreter's first cell. */
static void send_preamble(struct exchange *exchange, bool is_kernel)
{
    struct cell_box *box = exchange->box;
    const struct settings *settings = &exchange->peer->settings;
    struct template *template = templates_find(&exchange->pool->templates, box->template);
    struct buf names = {0};
    if (template)
        template->has_served = true;
    if (box->lasting)
        lasting_box_make_place(box->lasting, box);
    if ((box->is_kernel = is_kernel))
        cell_box_send(box, FRAME_KERNEL, &(struct buf){0}, NULL);
    if (template_has_preloads(template, settings))
        return;
    for (size_t i = 0; i < settings->preload.count; i++)
        field_add_text(&names, settings->preload.items[i]);
    cell_box_send(box, FRAME_PRELOAD, &names, NULL);
}

/* The deadline counts from when the request began, whenever the supervisor hears of it. */
static void command(struct exchange *exchange, const char *next)
{
    scoped_buf lines = {0};
    int64_t cpu = exchange->request.cpu_timeout ?: exchange->peer->settings.cpu_timeout;
    if (exchange->unannounced)
        buf_printf(&lines, "%s %lld.%09lld %lld %lld.%09lld\n",
                   exchange_kernel(exchange) ? "start-soft" : "start",
                   (long long)(exchange->timeout / SECOND), (long long)(exchange->timeout % SECOND),
                   (long long)exchange->unannounced, (long long)(cpu / SECOND), (long long)(cpu % SECOND));
    buf_add(&lines, next, strlen(next));
    exchange->unannounced = 0;
    /* If this fails the supervisor has ended, and its verdict or its silence will tell. */
    send(exchange->box->fds[BOX_CONTROL], lines.data, lines.len, MSG_NOSIGNAL);
}

static void cancel_running(struct exchange *exchange, const char *why)
{
    if (exchange->claims.done)
        return;
    if (exchange->box->is_kernel)
        cell_box_send(exchange->box, FRAME_INTERRUPT, &(struct buf){0}, NULL);
    scoped_str line = xasprintf("cancel %s\n", why);
    command(exchange, line);
}

static void feed(struct exchange *exchange)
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
static void check_frames(struct exchange *exchange)
{
    if (exchange->box->frames.has_failed)
        cancel_running(exchange, "its code could not be sent to the box");
}

static void take_output(struct exchange *exchange, int stream, const char *data, size_t len)
{
    capture_add(&exchange->streams[stream - BOX_STDOUT], &exchange->events, data, len);
    if (exchange->transcript)
        transcript_output(exchange->transcript, stream, data, len);
}

static void take_between(struct exchange *exchange, int stream, struct capture *between)
{
    capture_note_cut(&exchange->streams[stream - BOX_STDOUT], between, &exchange->events);
    if (between->held.len)
        take_output(exchange, stream, between->held.data, between->held.len);
    buf_free(&between->held);
    *between = (struct capture){0};
}

static void announce(struct exchange *exchange)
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

static void run(struct exchange *exchange)
{
    struct cell_box *box = exchange->box;
    const struct settings *settings = &exchange->peer->settings;
    struct kernel *kernel = exchange_kernel(exchange);
    const struct language *language = exchange->request.language;
    bool was_plain = !box->has_program, is_new = !box->is_kernel;
    exchange->phase = EXCHANGE_RUNNING;
    exchange->is_forked = box->template;
    if (box->dirs && exchange->tracker)
        exchange->tracker = exchange->own_tracker = tracker_new(box->dirs->mounts.items[0].source);
    exchange->mark = exchange->tracker ? tracker_begin(exchange->tracker) : NULL;
    exchange->timeout = exchange->request.timeout
                            ?: exchange->request.is_background ? NO_DEADLINE
                                                               : settings->timeout;
    exchange->unannounced = clock_read(CLOCK_REALTIME);
    if (kernel && is_new && !box->lasting && pool_forward_ports(kernel, box->init) < 0)
        strv_add(&exchange->pool->supervisor->sandbox->warnings, last_error());
    /* A running kernel's supervisor hears of a brief cell only when it is over, and so is woken once. */
    if (is_new || exchange->timeout < QUIET || disk_cap_is_small(settings->disk))
        command(exchange, "");
    if (was_plain && cell_box_give_program(box, &exchange->request) < 0) {
        exchange_refuse(exchange, FAULT_STARTUP_FAILED, NULL, last_error());
        return;
    }
    feed(exchange);
    if (is_new && language && language->can_wait)
        send_preamble(exchange, kernel);
    if (language && language->greet && box->fds[BOX_CHANNEL] >= 0)
        send_cell(exchange);
    exchange->streams[0] = capture_new("stdout", settings->max_output);
    exchange->streams[1] = capture_new("stderr", settings->max_output);
    exchange->streams[0].is_live = exchange->streams[1].is_live = exchange->request.is_live;
    for (int i = 0; kernel && i < (int)COUNT(exchange->streams); i++)
        take_between(exchange, BOX_STDOUT + i, &kernel->between[i]);
    exchange->wait_until = exchange->request.is_live ? 0 : now() + QUIET;
    check_frames(exchange);
    announce(exchange);
    if (is_new && !box->lasting && (was_plain || box->template))
        pool_look_ahead(exchange->pool, box->template);
}

static void begin(struct exchange *exchange)
{
    if (!disk_cap_is_small(exchange->peer->settings.disk)) {
        run(exchange);
        return;
    }
    exchange->phase = EXCHANGE_MEASURING;
    exchange->box->is_measuring = true;
    exchange->wait_until = NEVER;
    command(exchange, "measure\n");
}

static struct box_wish wish_of(const struct exchange *exchange, struct own_dirs *dirs)
{
    return (struct box_wish){&exchange->request, exchange_kernel(exchange), dirs, NULL};
}

static void use_box(struct exchange *exchange, struct cell_box *box, const char *why_slow)
{
    exchange->phase = EXCHANGE_BUILDING;
    exchange->box = box;
    exchange->wait_until = now() + BUILDING_MAX;
    free(exchange->why_slow);
    exchange->why_slow = why_slow ? xstrdup(why_slow) : NULL;
    if (!box)
        exchange_refuse(exchange, FAULT_STARTUP_FAILED, NULL, last_error());
    else if (box->init || (box->lasting && !box->template)) /* a call has nothing to build */
        begin(exchange);
}

bool exchange_awaits_template(struct exchange *exchange)
{
    struct box_wish wish = wish_of(exchange, exchange->peer->dirs);
    return pool_is_warming(exchange->pool, &wish);
}

void exchange_start(struct exchange *exchange)
{
    struct box_wish wish = wish_of(exchange, exchange->peer->dirs);
    exchange->peer->dirs = NULL;
    leave_queue(exchange);
    const struct request *request = &exchange->request;
    exchange->guard_topics =
        guard_topics_for(request->language ? (char *[]){request->line.code.data, NULL} : request->argv.items);
    /* What appears in a volume during a call counts as the sandbox's. A server may run for hours, and what
     * the user adds meanwhile must be guarded. */
    struct oversight *oversight = &exchange->pool->supervisor->sandbox->oversight;
    bool is_ready = overseen_call_begin(&exchange->overseen, oversight) == 0;
    if (request->is_background)
        overseen_call_end(&exchange->overseen, NULL);
    if (!is_ready)
        own_dirs_free(wish.dirs);
    struct cell_box *box = is_ready ? pool_take(exchange->pool, &wish) : NULL;
    use_box(exchange, box, wish.why_slow);
}

/* For a box that has not started, and has had none of the request. With `why_slow`, the next is not forked.
 */
static void replace_box(struct exchange *exchange, const char *why_slow)
{
    struct box_wish wish = wish_of(exchange, exchange->box->dirs);
    exchange->box->dirs = NULL;
    exchange->boxes_lost++;
    cell_box_close(exchange->box);
    struct cell_box *box = pool_take_new(exchange->pool, &wish, !why_slow);
    use_box(exchange, box, why_slow ?: wish.why_slow);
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
    return is_quiet && !is_done ? exchange->wait_until : NEVER;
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
    take_output(exchange, stream, chunk, (size_t)len);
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
        claims_take(claims, kind, &exchange->events, exchange->transcript);
        if (claims->done) {
            scoped_str ending = exchange->box->is_kernel
                                    ? xasprintf("stop %lld\n", (long long)claims->child_peak)
                                    : xasprintf("exit %d\n", claims->exit_code);
            command(exchange, ending);
        }
    }
}

static void finish(struct exchange *exchange, const struct json *verdict)
{
    struct outcome outcome = {.verdict = verdict};
    bool running = json_get(verdict, "running");
    if (exchange->phase == EXCHANGE_RUNNING) {
        read_frames(exchange, PACKETS_LEFT_MAX);
        catch_up(exchange);
    }
    outcome.truncated = exchange->claims.results_cut || exchange->claims.reader.dropped;
    for (size_t i = 0; i < COUNT(exchange->streams); i++)
        outcome.truncated |= capture_end(&exchange->streams[i], &exchange->events);
    cell_file_remove(&exchange->file);
    if (exchange->mark)
        outcome.changes = tracker_end(exchange->tracker, exchange->mark);
    exchange->mark = NULL;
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

/* The cell may have finished in time while this process was busy with another. */
static void confirm_deadline(struct exchange *exchange)
{
    exchange->box->is_due = false;
    read_frames(exchange, PACKETS_QUEUED_MAX);
    if (!exchange->claims.done)
        command(exchange, "expire\n");
}

static void read_news(struct exchange *exchange)
{
    struct cell_box *box = exchange->box;
    scoped_json verdict = NULL;
    enum box_news news = cell_box_read(box, &verdict);
    /* A kernel that has ended by now has variables to answer for. */
    bool is_building = exchange->phase != EXCHANGE_RUNNING && !box->is_kernel;
    announce(exchange);
    if (news == BOX_NO_NEWS) {
        if (exchange->phase == EXCHANGE_BUILDING && box->init)
            begin(exchange);
        else if (exchange->phase == EXCHANGE_MEASURING && !box->is_measuring)
            run(exchange);
        else if (box->is_due)
            confirm_deadline(exchange);
        return;
    }
    box->is_due = false;
    /* What kept that one from starting may be over, and a supervisor that was dying has been replaced. */
    if (is_building && (box->was_made_ahead || news == BOX_LOST) && !exchange->boxes_lost) {
        replace_box(exchange, NULL);
        return;
    }
    if (is_building && box->template) {
        const struct json *fault = json_get(verdict, "fault");
        const char *why = json_get_text(fault, "message") ?: "the template's child has ended";
        /* A fault that concerns a setting, such as a volume that is gone, is not the template's. */
        if (!json_get_text(fault, "setting"))
            templates_give_up(&exchange->pool->templates, box->template, why);
        replace_box(exchange, why);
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
    if (exchange->phase == EXCHANGE_BUILDING && !fds[BOX_CONTROL].revents && now() >= exchange->wait_until) {
        static const char why[] = "the template does not answer";
        templates_give_up(&exchange->pool->templates, exchange->box->template, why);
        if (exchange->box->template)
            replace_box(exchange, why);
        else
            begin(exchange);
        return;
    }
    if (exchange->unannounced && now() >= exchange->wait_until)
        command(exchange, "");
    if (fds[BOX_STDIN].revents)
        feed(exchange);
    for (int stream = BOX_STDOUT; stream <= BOX_STDERR; stream++)
        if (fds[stream].revents)
            read_output(exchange, stream);
    if (fds[BOX_CHANNEL].revents & POLLOUT) {
        frame_flush(&exchange->box->frames, exchange->box->fds[BOX_CHANNEL]);
        check_frames(exchange);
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
    command(exchange, line);
}

void exchange_signal(struct exchange *exchange, int signal)
{
    scoped_str line = xasprintf("signal %d\n", signal);
    if (signal == SIGKILL)
        cancel_running(exchange, "the caller killed it");
    else
        command(exchange, line);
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
        run(exchange);
    exchange->cancelled = why;
    if (exchange->phase == EXCHANGE_BUILDING || exchange->phase == EXCHANGE_MEASURING)
        exchange_refuse(exchange, FAULT_KILLED, NULL, why);
    else if (exchange->phase == EXCHANGE_RUNNING)
        cancel_running(exchange, why);
}
