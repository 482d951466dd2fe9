#include "cell/actions.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/units.h"
#include "spec/isolation.h"
#include "spec/wording.h"

#define LONGEST_PAUSE (50 * MS)

/* Each action returns one of these, or -1 with an error. */
enum {
    DONE,
    NOT_YET,
    ANSWERED
};

bool action_needs_box(const struct exchange *exchange)
{
    return exchange->peer->settings.persist && exchange->request.action.kind < ACTION_WRITE;
}

/* For an error that a client tells from the others by its kind. */
static int refuse(const struct exchange *exchange, const char *kind, char *message)
{
    event_error(&exchange->events, kind, "", message);
    free(message);
    return ANSWERED;
}

static void put_fd(struct json_out *out, const char *key, int fd)
{
    scoped_str path = xasprintf("/proc/%d/fd/%d", getpid(), fd);
    json_put_text(out, key, path);
}

static int show_view(struct server *server, const struct exchange *exchange)
{
    struct lasting_box *lasting = &server->pool.lasting;
    if (!lasting_box_is_built(lasting))
        return fail_about(KEY(persist), "only a box that lasts can be looked into; use %s", WORD(persist));
    if (oversight_look(&server->sandbox->oversight) < 0 || lasting_box_admit(lasting) < 0)
        return -1;
    struct json_out *out = event_begin(&exchange->events, "view");
    put_fd(out, "mounts", lasting->view[VIEW_MOUNTS]);
    put_fd(out, "user", lasting->view[VIEW_USER]);
    json_put_text(out, "workspace", server->sandbox->mounts.items[0].target);
    event_end(&exchange->events, out);
    return ANSWERED;
}

static char *open_port(struct server *server, struct peer *peer, struct port_map map)
{
    struct lasting_box *lasting = &server->pool.lasting;
    bool lasts = peer->settings.persist;
    struct ports *ports = lasts ? &lasting->ports : &peer->kernel.ports;
    const struct port *port = ports_find(ports, map.port) ?: ports_add(ports, map);
    if (!port ||
        (lasts ? ports_forward(ports, lasting->view[VIEW_NETWORK])
               : pool_forward_ports(&peer->kernel,
                                    peer->kernel.box || peer->kernel.is_out ? peer->kernel.init : 0)) < 0)
        return NULL;
    serve_sign(server);
    return endpoint_text(&port->map.host);
}

static int publish(struct server *server, const struct exchange *exchange)
{
    const struct settings *settings = &exchange->peer->settings;
    int port = (int)exchange->request.action.number;
    if (!settings->persist && !settings->kernel)
        return fail_about(KEY(persist),
                          "a fresh box is gone after its call, so it has no port; use %s, or a kernel",
                          WORD(persist));
    if (settings_use_landlock(settings) && !settings->host_network)
        return isolation_refuse_port();
    scoped_str host = settings->host_network
                          ? xasprintf("127.0.0.1:%d", port)
                          : open_port(server, exchange->peer, (struct port_map){{"127.0.0.1", 0}, port});
    if (!host)
        return -1;
    struct json_out *out = event_begin(&exchange->events, "done");
    json_put_text(out, "host", host);
    event_end(&exchange->events, out);
    return ANSWERED;
}

static int write_stdin(struct exchange *target, struct spool *data)
{
    /* An earlier request is in the middle of its own. */
    if (target->awaits_room)
        return NOT_YET;
    if ((target->awaits_room = spool_feed(data, target->box->fds[BOX_STDIN])))
        return NOT_YET;
    return data->fed < data->size ? fail("the process takes no more input, as its stdin is closed") : DONE;
}

static int close_stdin(struct exchange *target)
{
    int *fd = &target->box->fds[BOX_STDIN];
    if (target->awaits_room)
        return NOT_YET;
    /* A terminal has no end, only a key for it. */
    if (!target->request.terminal.ws_col)
        fd_drop(fd);
    else if (write(*fd, "\4", 1) < 0 && errno == EAGAIN)
        return target->awaits_room = true, NOT_YET;
    return DONE;
}

static int resize(const struct exchange *target, const struct winsize *size)
{
    if (!target->request.terminal.ws_col)
        return fail("the process has no terminal; start it with pty");
    return ioctl(target->box->fds[BOX_STDIN], TIOCSWINSZ, size) < 0 ? fail("resize the terminal: %m") : DONE;
}

/* A launcher may have ended, and left the server running. */
static int await_port(struct server *server, struct exchange *exchange, bool is_running)
{
    int port = (int)exchange->request.action.number;
    if (!exchange->timeout) {
        exchange->timeout = exchange->request.timeout ?: exchange->peer->settings.timeout;
        exchange->wait_until = now() + exchange->timeout;
    }
    int64_t left = exchange->wait_until - now();
    if (is_running && now() < exchange->next_look) {
        server->look_again = MIN(server->look_again, exchange->next_look);
        return NOT_YET;
    }
    if (lasting_box_listens(&server->pool.lasting, port))
        return DONE;
    if (!is_running)
        return refuse(exchange, "ended",
                      xasprintf("the process has ended, and nothing listens on port %d", port));
    if (left <= 0)
        return refuse(
            exchange, "timeout",
            xasprintf("nothing listens on port %d after %s", port, duration_label(exchange->timeout).text));
    exchange->next_look = now() + MIN(left, MIN(MS + (exchange->timeout - left) / 8, LONGEST_PAUSE));
    server->look_again = MIN(server->look_again, exchange->next_look);
    return NOT_YET;
}

static int act_on_process(struct server *server, struct exchange *exchange)
{
    struct request *request = &exchange->request;
    struct exchange *target = server->exchanges;
    while (target && (target->process != request->action.process || !target->box))
        target = target->next;
    if (request->action.kind == ACTION_AWAIT_PORT)
        return await_port(server, exchange, target);
    if (!target)
        return request->action.kind == ACTION_WRITE
                   ? refuse(exchange, "ended", xstrdup("the process has ended, and takes no more input"))
                   : DONE;
    if (request->action.kind == ACTION_SIGNAL)
        return exchange_signal(target, (int)request->action.number), DONE;
    return request->action.kind == ACTION_WRITE    ? write_stdin(target, &request->line.input)
           : request->action.kind == ACTION_RESIZE ? resize(target, &request->terminal)
                                                   : close_stdin(target);
}

void action_try(struct server *server, struct exchange *exchange)
{
    enum action_kind kind = exchange->request.action.kind;
    int result = (kind == ACTION_VIEW      ? show_view(server, exchange)
                  : kind == ACTION_PUBLISH ? publish(server, exchange)
                                           : act_on_process(server, exchange));
    if (result < 0)
        event_error(&exchange->events, "request", error_recorded()->setting, last_error());
    if (result == DONE)
        event_end(&exchange->events, event_begin(&exchange->events, "done"));
    if (result != NOT_YET)
        exchange_end(exchange);
}
