#include <stdio.h>

#include "base/clock.h"
#include "base/fd.h"
#include "cell/actions.h"
#include "cell/serve.h"
#include "cell/server.h"
#include "protocol/opening.h"

static bool same_id(const struct json *a, const struct json *b)
{
    return a && a->type == b->type && a->len == b->len && memcmp(a->text, b->text, a->len) == 0;
}

static void cancel(struct server *server, const struct peer *peer, const struct json *id)
{
    for (struct exchange *exchange = server->exchanges; exchange; exchange = exchange->next)
        if (exchange->peer == peer &&
            (id ? same_id(exchange->request.id, id) : exchange->number == peer->lines))
            exchange_cancel(exchange, CANCELLED);
}

void queue_cancel_all(struct server *server, const struct peer *peer, const char *why)
{
    for (struct exchange *exchange = server->exchanges; exchange; exchange = exchange->next)
        if (!peer || exchange->peer == peer)
            exchange_cancel(exchange, why);
}

static void take_tool_answer(struct server *server, const struct peer *peer, const struct request *answer)
{
    struct field result = {answer->line.code.data, answer->line.code.len};
    for (struct exchange *exchange = server->exchanges; exchange; exchange = exchange->next)
        if (exchange->peer == peer && exchange->phase == EXCHANGE_RUNNING)
            tool_calls_answer(&exchange->tool_calls, answer->tool_call, result, answer->tool_error,
                              &exchange->box->frames);
}

/* It applies at once, as the lines after it may be read before it is answered. */
static void take_open(struct server *server, struct peer *peer, struct request *request)
{
    int result = 0;
    if (!peer->is_connection && request->settings->first)
        result = fail("settings go on the first line, and only with no IMAGE");
    else if (peer->is_connection && peer->requests)
        result = fail("a connection is opened before its requests, or when all are answered");
    else if (peer->is_connection)
        result = opening_read_connection(request->settings, &peer->settings, &peer->kernel.init_code);
    if (result < 0)
        request_refuse(request);
    request->tools = json_get(request->settings, "tools");
    server->is_opened |= result == 0;
    server->preparer.keeps_output = server->is_opened;
}

void queue_add(struct server *server, struct peer *peer, struct request *request)
{
    *server->last = exchange_new(peer, request, &server->pool, server->tracker);
    server->last = &(*server->last)->next;
}

static bool outlives_connection(const struct exchange *exchange)
{
    return exchange->peer->is_connection && exchange->request.is_background && exchange->process;
}

static void take_end(struct server *server, struct peer *peer, bool is_patient)
{
    peer->has_ended = true;
    for (struct exchange *exchange = server->exchanges; exchange && peer->is_connection && !is_patient;
         exchange = exchange->next)
        if (exchange->peer == peer && !outlives_connection(exchange))
            exchange_cancel(exchange, CANCELLED);
}

void queue_read(struct server *server, struct peer *peer)
{
    struct scanned_line line;
    for (enum line_status status;
         peer_has_room(peer) && (status = scanner_next(peer->scanner, &line)) != LINE_NONE;) {
        struct request request =
            status == LINE_END ? (struct request){.kind = REQUEST_CLOSE} : request_from(&line);
        if (request.kind == REQUEST_OPEN)
            take_open(server, peer, &request);
        if (request.kind == REQUEST_CLOSE || request.kind == REQUEST_CLOSE_AFTER)
            take_end(server, peer, request.kind == REQUEST_CLOSE_AFTER);
        else if (request.kind == REQUEST_CANCEL)
            cancel(server, peer, request.id);
        else if (request.kind == REQUEST_TOOL_ANSWER)
            take_tool_answer(server, peer, &request);
        else
            queue_add(server, peer, &request);
        request_free(&request);
    }
}

static void answer_open(struct server *server, struct exchange *exchange)
{
    const struct preparer *preparer = &server->preparer;
    struct peer *peer = exchange->peer;
    exchange_end(exchange);
    if (preparer->in_setup) {
        event_error(&exchange->events, "setup_failed", preparer->setting, preparer->failure);
        if (!peer->is_connection || server->sandbox->settings.name) {
            server->is_closing = true;
            server->exit_code = 2;
        }
        return;
    }
    server->was_ready = true;
    if (server->supervisor.lifeline >= 0)
        supervisor_allow_resume(&server->supervisor);
    if (peer->is_connection && peer->settings.workspace_per_call && !peer->dirs &&
        !(peer->dirs = own_dirs_new(server->sandbox))) {
        event_error(&exchange->events, "request", "", last_error());
        return;
    }
    serve_ready(peer->dirs ? &peer->dirs->mounts : &server->sandbox->mounts, server->sandbox, &peer->settings,
                exchange->request.tools, &server->listener, &exchange->events);
    line_flush(&peer->writer);
    if (!server->sandbox->location)
        return;
    /* While the client makes up its first request. */
    if (peer->settings.kernel)
        server->pool.tend_at = now();
    if (peer->settings.persist || (!peer->settings.kernel && !peer->settings.prewarm &&
                                   !peer->is_connection && !peer->settings.workspace_per_call))
        pool_order_spare(&server->pool);
}

/* Returns whether the request can go on. An image that could not be had is tried once more for each. */
static bool await_image(struct server *server, struct exchange *exchange)
{
    struct preparer *preparer = &server->preparer;
    if (preparer->failure && !preparer->in_setup && !exchange->has_tried_image)
        preparer_start(preparer, server->sandbox);
    exchange->has_tried_image = true;
    if (preparer->failure)
        exchange_refuse(exchange, FAULT_STARTUP_FAILED, preparer->setting, preparer->failure);
    return server->sandbox->location;
}

/* The same for a lasting box. */
static bool await_box(struct server *server, struct exchange *exchange)
{
    struct lasting_box *lasting = &server->pool.lasting;
    if (!await_image(server, exchange))
        return false;
    if (!server->sandbox->settings.persist)
        return true;
    lasting_box_check(lasting);
    if (!exchange->has_tried_box)
        lasting_box_keep_up(lasting);
    if (!lasting->failure || !exchange->has_tried_box)
        lasting_box_order(lasting);
    exchange->has_tried_box = true;
    if (lasting->failure)
        exchange_refuse(exchange, FAULT_STARTUP_FAILED, *lasting->setting ? lasting->setting : NULL,
                        lasting->failure);
    return lasting_box_is_built(lasting);
}

/* One that has started in the background, or takes its input as it goes, holds no other back. */
static bool takes_turn(const struct exchange *exchange)
{
    return exchange->phase != EXCHANGE_OVER && !exchange->process;
}

static size_t count_seated(struct server *server)
{
    size_t seated = 0;
    for (struct exchange *exchange = server->exchanges; exchange; exchange = exchange->next)
        if (exchange->box && takes_turn(exchange))
            seated += load_takes_seat(&exchange->load,
                                      exchange->phase == EXCHANGE_RUNNING ? exchange->box->init : 0,
                                      &server->look_again);
    return seated;
}

/* How many more may start in this pass. The boxes are looked at only if there are enough to fill the cores.
 */
struct room {
    size_t running, seated;
    bool has_looked;
};

static bool has_seat(struct server *server, struct room *room)
{
    if (room->seated >= server->seats && !room->has_looked) {
        room->seated = count_seated(server);
        room->has_looked = true;
    }
    return room->seated < server->seats;
}

static void take_turn(struct server *server, struct exchange *exchange, struct room *room)
{
    const struct request *request = &exchange->request;
    const struct kernel *kernel = exchange_kernel(exchange);
    /* One at a time, the answers keep the order of the lines. */
    bool may_answer = !exchange->peer->has_earlier || exchange->peer->settings.concurrency != 1;
    if (request->kind == REQUEST_OPEN) {
        if (!exchange->peer->has_earlier && !server->preparer.pid)
            answer_open(server, exchange);
        else if (exchange->cancelled && server->is_closing)
            exchange_end(exchange);
    } else if (request->kind == REQUEST_BAD) {
        if (may_answer) {
            event_error(&exchange->events, "request", request->bad_setting, request->line.complaint);
            exchange_end(exchange);
        }
    } else if (exchange->cancelled) {
        if (may_answer)
            exchange_refuse(exchange, FAULT_KILLED, NULL, exchange->cancelled);
    } else if (request->kind == REQUEST_ACTION) {
        if (may_answer && (!action_needs_box(exchange) || await_box(server, exchange)))
            action_try(server, exchange);
    } else if (may_answer && room->running < server->running_max && !(kernel && kernel->is_out) &&
               await_box(server, exchange) && has_seat(server, room) && !exchange_awaits_template(exchange)) {
        exchange_start(exchange);
        room->running++;
        room->seated++;
    }
}

static void forget_over(struct server *server)
{
    for (server->last = &server->exchanges; *server->last;) {
        struct exchange *exchange = *server->last;
        if (exchange->phase == EXCHANGE_OVER) {
            *server->last = exchange->next;
            exchange_free(exchange);
        } else {
            server->last = &exchange->next;
        }
    }
}

/* For the live requests of a client that has said its last, and has had its other answers. Returns whether
 * that has freed a connection. */
static bool see_off(struct server *server)
{
    bool has_freed = false;
    for (struct exchange *exchange = server->exchanges; exchange; exchange = exchange->next) {
        if (!exchange->process || !exchange->peer->has_ended || exchange->peer->has_earlier ||
            exchange->cancelled)
            continue;
        has_freed |= outlives_connection(exchange);
        if (outlives_connection(exchange))
            exchange_hand_over(exchange, server->nobody);
        else if (exchange->request.is_background)
            exchange_cancel(exchange, "its sandbox was closed");
        else if (exchange->box)
            fd_drop(&exchange->box->fds[BOX_STDIN]);
    }
    return has_freed;
}

bool queue_advance(struct server *server)
{
    struct room room = {0};
    bool has_moved = false;
    server->look_again = NEVER;
    for (struct peer *peer = server->peers; peer; peer = peer->next)
        peer->has_earlier = false;
    for (const struct exchange *exchange = server->exchanges; exchange; exchange = exchange->next)
        room.seated = room.running += exchange->box && takes_turn(exchange);
    for (struct exchange *exchange = server->exchanges; exchange && server->exit_code != 2;
         exchange = exchange->next) {
        if (exchange->phase == EXCHANGE_WAITING &&
            (exchange->cancelled || !peer_is_backed_up(exchange->peer))) {
            take_turn(server, exchange, &room);
            has_moved |= exchange->phase != EXCHANGE_WAITING;
        }
        if (exchange->phase == EXCHANGE_RUNNING && exchange->tool_calls.count)
            exchange_relay_tools(exchange);
        exchange->peer->has_earlier |= takes_turn(exchange);
    }
    forget_over(server);
    return see_off(server) || has_moved;
}

void queue_drop(struct server *server, const struct peer *peer)
{
    for (struct exchange *exchange = server->exchanges; exchange; exchange = exchange->next)
        if (peer && exchange->peer == peer && outlives_connection(exchange))
            exchange_hand_over(exchange, server->nobody);
        else if (!peer || exchange->peer == peer)
            exchange_end(exchange);
    forget_over(server);
}

void queue_tell_progress(void *context, char *line)
{
    const struct server *server = context;
    if (!server->is_opened) {
        dprintf(STDERR_FILENO, "%s\n", line);
        return;
    }
    for (struct peer *peer = server->peers; peer; peer = peer->next) {
        const struct exchange *first = server->exchanges;
        while (first && first->peer != peer)
            first = first->next;
        /* A client that has connections does not read its stdout once it is ready. */
        if (!first && (server->supervisor.lifeline >= 0 || server->sandbox->settings.name))
            continue;
        const struct events events = first ? first->events : (struct events){.writer = &peer->writer};
        struct json_out *out = event_begin(&events, "progress");
        json_put_text(out, "message", line);
        event_end(&events, out);
    }
}
