#include "cell/serve.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/spawn.h"
#include "cell/outcome.h"
#include "cell/server.h"
#include "named/likeness.h"
#include "named/names.h"
#include "named/sign.h"
#include "spec/settings_json.h"
#include "spec/wording.h"

enum {
    FDS_OF_BOX = 16, /* in the supervisor, which has more of them than this process does */
    FDS_OF_PEER = 4, /* with the stdin of a request that waits, and the events that it has not read */
};

/* A named sandbox whose maker has gone before it was ready is nobody's. */
#define UNCLAIMED_MAX (2 * SECOND)

enum {
    AT_SIGNALS,
    AT_PREPARER,
    AT_LISTENER,
    AT_TRACKER,
    OWN_FDS
};

enum {
    PEER_INPUT,
    PEER_OUTPUT,
    PEER_FDS
};

void serve_ready(const struct volumes *mounts, const struct sandbox *sandbox, const struct settings *settings,
                 const struct json *tools, const struct listener *listener, const struct events *events)
{
    struct json_out *out = event_begin(events, "ready");
    scoped_str description = model_describe(settings, tools);
    json_put_int(out, "protocol", PROTOCOL);
    json_put_text(out, "image", settings->image);
    if (mounts->count) {
        scoped_strv file_options = sandbox_file_options(sandbox, listener->path);
        json_put_text(out, "workspace", mounts->items[0].source);
        json_put_texts(out, "file_options", &file_options);
    } else { /* it is only a check */
        languages_put(out, "languages");
    }
    json_put_text(out, "description", description);
    settings_put(settings, out, "settings");
    if (listener->path) {
        json_put_text(out, "socket", listener->path);
        if (settings->name)
            likeness_put_options(settings, out);
        else
            sandbox_put_resume(sandbox, out);
        outcome_put_if_killed(out, "if_killed", settings->persist);
    }
    event_end(events, out);
}

void serve_sign(const struct server *server)
{
    struct json_out *out = sign_begin(&server->sandbox->settings);
    ports_put(&server->pool.lasting.ports, out);
    for (const struct peer *peer = server->peers; peer; peer = peer->next)
        ports_put(&peer->kernel.ports, out);
    sign_end(out);
}

/* SIGCONT, and those that ask this process to end, but not one that it was started to ignore, as under nohup.
 */
static int watch_signals(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGCONT};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        struct sigaction inherited;
        if (sigaction(numbers[i], NULL, &inherited) < 0 || inherited.sa_handler != SIG_IGN)
            sigaddset(&set, numbers[i]);
    }
    int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd >= 0)
        sigprocmask(SIG_BLOCK, &set, NULL);
    return fd;
}

/* A program that had to wait for this process has not had that time. */
static void own_up_to_absence(struct server *server, int64_t since)
{
    int64_t span = now() - since;
    if (span < 20 * MS)
        return;
    for (struct exchange *exchange = server->exchanges; exchange; exchange = exchange->next)
        if (exchange->box)
            exchange_excuse(exchange, span);
    server->polled_at = now();
}

/* The requests under way still get their verdicts, unless a second signal comes. Returns whether it is the
 * first. */
static bool take_signal(struct server *server, int signals, int64_t polled_before)
{
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof info) != sizeof info)
        return true;
    if (info.ssi_signo == SIGCONT) {
        own_up_to_absence(server, polled_before);
        return true;
    }
    bool is_first = server->exit_code <= 128;
    server->exit_code = 128 + (int)info.ssi_signo;
    server->is_closing = true;
    server->give_up = now() + 2 * SECOND;
    listener_close(&server->listener);
    for (struct peer *peer = server->peers; peer; peer = peer->next)
        peer->has_ended = peer->kernel.is_doomed = true;
    queue_cancel_all(server, NULL, signalled_message((int)info.ssi_signo));
    return is_first;
}

static void take_connection(struct server *server)
{
    int fd = listener_accept(&server->listener);
    if (fd < 0)
        return;
    struct peer *first = server->first;
    struct peer *peer =
        peer_new(fd, scanner_new(fd), (struct line_writer){.fd = fd, .is_socket = true}, &first->settings);
    peer->next = first->next;
    first->next = peer;
    server->peer_count++;
    scanner_fill(peer->scanner); /* its request is most often there already */
}

static bool has_unsent(const struct peer *peer)
{
    return peer->writer.sent < peer->writer.queue.len;
}

static bool is_finished(const struct peer *peer)
{
    return peer->has_ended && !peer->requests;
}

static void close_finished_connections(struct server *server)
{
    for (struct peer **place = &server->peers, *peer; (peer = *place);) {
        if (peer->is_connection &&
            (peer->writer.broken || (is_finished(peer) && peer_end_kernel(peer) < 0 && !has_unsent(peer)))) {
            queue_drop(server, peer);
            *place = peer->next;
            if (peer->kernel.ports.count)
                serve_sign(server);
            peer_free(peer);
            server->peer_count--;
        } else {
            place = &peer->next;
        }
    }
}

/* Does all that needs no waiting. */
static void make_progress(struct server *server)
{
    for (bool has_moved = true; has_moved;) {
        for (struct peer *peer = server->peers; peer; peer = peer->next) {
            line_flush(&peer->writer);
            if (!server->is_closing)
                queue_read(server, peer);
        }
        close_finished_connections(server);
        has_moved = !server->first->writer.broken && queue_advance(server);
    }
}

static bool is_over(const struct server *server)
{
    const struct peer *first = server->first;
    if (server->exit_code > 128)
        return !server->exchanges && (now() >= server->give_up || (!first->next && !has_unsent(first)));
    return (server->is_closing || (is_finished(first) && !server->sandbox->settings.name)) &&
           !has_unsent(first);
}

static void watch_peer(const struct server *server, const struct peer *peer, struct pollfd fds[PEER_FDS])
{
    bool reads = peer_has_room(peer) && !server->is_closing;
    const struct cell_box *ending = peer->is_connection && is_finished(peer) ? peer->kernel.box : NULL;
    fds[PEER_INPUT] = (struct pollfd){reads    ? peer->input
                                      : ending ? ending->fds[BOX_CONTROL]
                                               : -1,
                                      POLLIN, 0};
    fds[PEER_OUTPUT] = (struct pollfd){peer->writer.fd, has_unsent(peer) ? POLLOUT : 0, 0};
}

/* The stdout and stderr of each kernel that is between cells. With no `fds`, it only counts them. */
static size_t watch_kernels(const struct server *server, struct pollfd *fds)
{
    size_t count = 0;
    for (const struct peer *peer = server->peers; peer; peer = peer->next)
        for (int stream = BOX_STDOUT; peer->kernel.box && stream <= BOX_STDERR; stream++, count++)
            if (fds)
                fds[count] = (struct pollfd){peer->kernel.box->fds[stream], POLLIN, 0};
    return count;
}

static void read_kernels(const struct server *server, const struct pollfd *fds)
{
    for (struct peer *peer = server->peers; peer; peer = peer->next)
        for (int stream = BOX_STDOUT; peer->kernel.box && stream <= BOX_STDERR; stream++)
            if (fds++->revents)
                peer_read_kernel(peer, stream);
}

static void tend(struct server *server)
{
    size_t kernels = 0;
    for (const struct peer *peer = server->peers; peer; peer = peer->next)
        kernels += peer->settings.kernel && !peer->has_ended && !peer->kernel.box && !peer->kernel.is_out;
    pool_tend(&server->pool, kernels);
}

/* When --idle-exit or --persist-ttl has this process end, or NEVER. A client that has been told of a
 * workspace is about to use it. */
static int64_t idle_end(struct server *server)
{
    const struct settings *settings = &server->sandbox->settings;
    int64_t span = !settings->name     ? settings->idle_exit
                   : server->was_ready ? settings->persist_ttl
                                       : UNCLAIMED_MAX;
    bool is_in_use = settings->name ? server->peer_count > 1 : server->exchanges || server->preparer.pid;
    for (const struct peer *peer = server->peers; peer; peer = peer->next)
        is_in_use |= peer->dirs != NULL;
    if (is_in_use || !server->idle_since)
        server->idle_since = is_in_use ? 0 : now();
    return span && !is_in_use ? server->idle_since + MIN(span, NEVER / 2) : NEVER;
}

/* Returns whether to go on. */
static bool serve_round(struct server *server, int signals, size_t peers_max)
{
    own_up_to_absence(server, server->polled_at);
    size_t boxes = 0;
    for (const struct exchange *exchange = server->exchanges; exchange; exchange = exchange->next)
        boxes += exchange->box != NULL;
    struct templates *templates = &server->pool.templates;
    size_t before_kernels = OWN_FDS + templates->count * BOX_FDS;
    struct lasting_box *lasting = &server->pool.lasting;
    size_t before_lasting = before_kernels + watch_kernels(server, NULL);
    size_t before_boxes = before_lasting + lasting_box_watch(lasting, NULL);
    struct pollfd fds[before_boxes + server->peer_count * PEER_FDS + boxes * BOX_FDS],
        *next = fds + before_boxes;
    fds[AT_SIGNALS] = (struct pollfd){signals, POLLIN, 0};
    fds[AT_PREPARER] = (struct pollfd){server->preparer.pid ? server->preparer.talk.fd : -1, POLLIN, 0};
    fds[AT_LISTENER] = (struct pollfd){server->peer_count < peers_max ? server->listener.fd : -1, POLLIN, 0};
    fds[AT_TRACKER] = (struct pollfd){server->tracker ? tracker_fd(server->tracker) : -1, POLLIN, 0};
    int64_t tend_at = server->sandbox->location && !server->is_closing ? server->pool.tend_at : NEVER;
    int64_t wake = MIN(MIN(tend_at, server->look_again), server->exchanges ? NEVER : server->give_up);
    int64_t templates_wake = templates_watch(templates, fds + OWN_FDS), leave_at = idle_end(server);
    wake = MIN(wake, MIN(templates_wake, leave_at));
    for (const struct exchange *exchange = server->exchanges; exchange; exchange = exchange->next)
        if (exchange->box) {
            int64_t own = exchange_watch(exchange, next);
            wake = MIN(wake, own);
            next += BOX_FDS;
        }
    for (const struct peer *peer = server->peers; peer; peer = peer->next, next += PEER_FDS)
        watch_peer(server, peer, next);
    watch_kernels(server, fds + before_kernels);
    lasting_box_watch(lasting, fds + before_lasting);
    struct timespec span = to_timespec(wake - now());
    int ready = ppoll(fds, COUNT(fds), wake == NEVER ? NULL : &span, NULL);
    /* A named one's processes may never be quiet. */
    if (now() >= leave_at && (server->sandbox->settings.name ? !fds[AT_LISTENER].revents : !ready))
        return false;
    int64_t polled_before = server->polled_at;
    server->polled_at = now();

    /* First, so that a request which was sent after the signal is left unread, and its client can tell. */
    if (fds[AT_SIGNALS].revents)
        return take_signal(server, signals, polled_before);
    read_kernels(server, fds + before_kernels);
    lasting_box_advance(lasting, fds + before_lasting);
    if (templates_advance(templates, fds + OWN_FDS) || now() >= templates_wake || fds[before_lasting].revents)
        server->pool.tend_at = MIN(server->pool.tend_at, now() + MS);
    next = fds + before_boxes;
    for (struct exchange *exchange = server->exchanges; exchange; exchange = exchange->next)
        if (exchange->box) {
            exchange_advance(exchange, next);
            next += BOX_FDS;
        }
    for (struct peer *peer = server->peers; peer; peer = peer->next, next += PEER_FDS) {
        peer->writer.broken |= (next[PEER_OUTPUT].revents & ~POLLOUT) != 0;
        bool has_input = next[PEER_INPUT].revents && next[PEER_INPUT].fd == peer->input;
        if (has_input && scanner_fill(peer->scanner) < 0 && !peer->is_connection) {
            say("%s", last_error());
            server->exit_code = 1;
        }
    }
    if (fds[AT_LISTENER].revents)
        take_connection(server);
    if (fds[AT_PREPARER].revents)
        preparer_advance(&server->preparer, server->sandbox, queue_tell_progress, server);
    if (fds[AT_TRACKER].revents)
        tracker_drain(server->tracker);
    if (tend_at != NEVER && now() >= server->pool.tend_at)
        tend(server);
    return true;
}

static void loop(struct server *server, int signals)
{
    int64_t fds = fd_limit_raise(), concurrency = server->sandbox->settings.concurrency ?: INT64_MAX;
    server->running_max = (size_t)MAX(1, MIN(concurrency, MIN(fds / FDS_OF_BOX, 4096)));
    size_t peers_max = (size_t)MIN(fds / FDS_OF_PEER, 16384);
    do
        make_progress(server);
    while (!server->first->writer.broken && !is_over(server) && serve_round(server, signals, peers_max));
}

static int begin(struct server *server, const struct opening *opening)
{
    struct sandbox *sandbox = server->sandbox;
    if (opening->listen && (server->supervisor.lifeline = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)) < 0)
        return fail("keep stdout: %m");
    if (oversight_open(&sandbox->oversight, &sandbox->mounts, sandbox->session.path) < 0 ||
        supervisor_start(&server->supervisor) < 0 ||
        (!sandbox->location && setup_list_files(&sandbox->wanted.setup) < 0))
        return -1;
    const struct settings *settings = &sandbox->settings;
    if (ports_add_all(&server->pool.lasting.ports, &settings->publish) < 0)
        return error_concerns(KEY(publish)), -1;
    /* kern-files finds a lasting box through the socket. */
    if ((opening->listen || settings->persist) && listener_open(&server->listener, &sandbox->session) < 0)
        return -1;
    serve_sign(server);
    if (!settings->name)
        return 0;
    /* Its launcher waits for the end of that stream. */
    return name_point_at(server->listener.path) < 0 ? -1 : MIN(0, dup2(STDOUT_FILENO, STDERR_FILENO));
}

static void end(struct server *server)
{
    listener_close(&server->listener);
    queue_drop(server, NULL);
    for (struct peer *peer; (peer = server->peers);) {
        server->peers = peer->next;
        peer_free(peer);
    }
    peer_free(server->nobody);
    pool_close(&server->pool);
    preparer_stop(&server->preparer);
    /* After a signal, a client that can resume finds its files again. */
    if (server->exit_code <= 128 || !server->supervisor.can_resume) {
        supervisor_stop(&server->supervisor);
        oversight_close(&server->sandbox->oversight, true);
        sandbox_leave(server->sandbox);
    }
}

int serve(struct sandbox *sandbox, struct scanner *input, const struct opening *opening)
{
    const struct settings *settings = &sandbox->settings;
    struct peer *first = peer_new(STDIN_FILENO, input, line_writer_open(STDOUT_FILENO), settings);
    struct server server = {sandbox,
                            .supervisor = {sandbox, .lifeline = -1, .socket = -1},
                            .preparer.keeps_output = opening->is_open_line,
                            .listener = NO_LISTENER,
                            .peers = first,
                            .first = first,
                            .peer_count = 1,
                            .last = &server.exchanges,
                            .seats = load_seats(settings),
                            .give_up = NEVER,
                            .polled_at = now(),
                            .is_opened = opening->is_open_line};
    /* A write that fails says so, and then gets an answer. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    scoped_fd signals = watch_signals();
    first->settings.kernel &= !settings->name;
    server.pool = pool_new(&server.supervisor);
    if (begin(&server, opening) < 0) {
        struct error error = *error_recorded();
        supervisor_stop(&server.supervisor);
        oversight_close(&sandbox->oversight, false);
        sandbox_leave(sandbox);
        error_record(&error);
        return -1;
    }
    server.nobody = peer_new(-1, NULL, (struct line_writer){.fd = STDOUT_FILENO, .broken = true}, settings);
    /* A draft knows its own changes. */
    if (!settings->no_track_files && !sandbox->mounts.items[0].is_draft)
        sandbox->oversight.tracker = server.tracker = tracker_new(sandbox_workspace(sandbox));
    if (!sandbox->location)
        preparer_start(&server.preparer, sandbox);
    if (opening->is_open_line)
        queue_add(&server, server.first, &(struct request){.kind = REQUEST_OPEN, .tools = opening->tools});
    loop(&server, signals);
    end(&server);
    return server.exit_code;
}
