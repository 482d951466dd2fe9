#include "net/egress.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/packet.h"
#include "base/privileges.h"
#include "base/spawn.h"
#include "base/state.h"
#include "base/status.h"
#include "base/waiter.h"
#include "net/proxy.h"

#define CHANNEL_VARIABLE "KERN_EGRESS_FD"
#define LOOPBACK_VARIABLE "KERN_EGRESS_LOOPBACK"

/* Further ones of a box wait in its listener's queue. With a thread and two buffers each, this bounds the
 * proxy's memory. */
enum {
    CONNECTIONS_MAX = 500,
    THREAD_STACK = 512 << 10
};

struct served_box {
    const struct proxy *proxy;
    int listener;     /* -1 once the box is gone */
    bool is_brokered; /* it is no listener, but a socket on which each client's fd is sent */
    int status;
    struct endpoint leads_to; /* on the host's loopback; with a port of 0, each client says where to */
    atomic_int connections;
};

struct connection {
    struct served_box *box;
    int client;
};

struct server {
    const struct proxy *proxy;
    int channel;
    struct served_box **boxes;
    size_t count;
    pthread_attr_t attributes;
};

static void *serve_one(void *argument)
{
    struct connection *connection = argument;
    struct served_box *box = connection->box;
    if (box->leads_to.port)
        proxy_pass_through(box->proxy, connection->client, box->status, &box->leads_to);
    else
        proxy_serve(box->proxy, connection->client, box->status);
    close(connection->client);
    free(connection);
    box->connections--;
    return NULL;
}

static int next_client(struct served_box *box)
{
    struct packet packet = {&(char){0}, 1, .fds = {-1}};
    if (!box->is_brokered)
        return accept4(box->listener, NULL, NULL, SOCK_CLOEXEC);
    if (packet_receive(box->listener, &packet, MSG_DONTWAIT) == 0)
        fd_drop(&box->listener);
    return packet.fds[0];
}

static void accept_one(const struct server *server, struct served_box *box)
{
    pthread_t thread;
    struct connection *connection = xcalloc(1, sizeof *connection);
    *connection = (struct connection){box, next_client(box)};
    box->connections++;
    if (connection->client >= 0 && pthread_create(&thread, &server->attributes, serve_one, connection) == 0)
        return;
    box->connections--;
    fd_drop(&connection->client);
    free(connection);
    if (box->listener >= 0)
        nap(10 * MS); /* out of fds or threads, for now */
}

static void take_offers(struct server *server)
{
    struct report offer;
    char text[ERROR_MAX];
    int got;
    while ((got = status_receive(server->channel, &offer, text)) > 0) {
        if (offer.fd_count != 2)
            continue;
        struct served_box *box = xcalloc(1, sizeof *box);
        *box = (struct served_box){server->proxy, offer.fds[0], offer.kind == REPORT_PROXY, offer.fds[1],
                                   .connections = 0};
        if (*text)
            endpoint_parse(text, strlen(text), &box->leads_to);
        *array_push(server->boxes, server->count) = box;
    }
    if (got < 0)
        fd_drop(&server->channel);
}

/* Returns whether any box is still there. */
static bool forget_ended(struct server *server)
{
    bool any_alive = false;
    size_t kept = 0;
    for (size_t i = 0; i < server->count; i++) {
        struct served_box *box = server->boxes[i];
        any_alive |= box->listener >= 0;
        if (box->listener >= 0 || box->connections) {
            server->boxes[kept++] = box;
        } else {
            close(box->status);
            free(box);
        }
    }
    server->count = kept;
    return any_alive;
}

static void serve_round(struct server *server)
{
    size_t count = server->count;
    struct pollfd *fds = xcalloc(2 * count + 1, sizeof *fds);
    bool awaits_threads = false;
    for (size_t i = 0; i < count; i++) {
        const struct served_box *box = server->boxes[i];
        bool takes_more = box->listener >= 0 && box->connections < CONNECTIONS_MAX;
        awaits_threads |= !takes_more;
        fds[2 * i] = (struct pollfd){takes_more ? box->listener : -1, POLLIN, 0};
        fds[2 * i + 1] = (struct pollfd){box->listener < 0 ? -1 : box->status, 0, 0};
    }
    fds[2 * count] = (struct pollfd){server->channel, POLLIN, 0};
    poll(fds, 2 * count + 1, awaits_threads ? 10 : -1);
    for (size_t i = 0; i < count; i++)
        if (fds[2 * i + 1].revents)
            fd_drop(&server->boxes[i]->listener);
        else if (fds[2 * i].revents)
            accept_one(server, server->boxes[i]);
    if (fds[2 * count].revents)
        take_offers(server);
    free(fds);
}

static _Noreturn void serve(const struct proxy *proxy, int channel)
{
    struct server server = {.proxy = proxy, .channel = channel};
    pthread_attr_init(&server.attributes);
    pthread_attr_setstacksize(&server.attributes, THREAD_STACK);
    pthread_attr_setdetachstate(&server.attributes, PTHREAD_CREATE_DETACHED);
    fd_limit_raise();
    /* Its parent hears of a failure by the silence. */
    if (signals_hold() < 0 || privileges_drop(0) < 0 || write_all(channel, "", 1) < 0)
        _exit(1);
    while (forget_ended(&server) || server.channel >= 0)
        serve_round(&server);
    _exit(0);
}

int egress_start(struct egress *egress, const struct strv *hosts, bool with_private)
{
    *egress = NO_EGRESS;
    if (!hosts->count)
        return 0;
    __attribute__((cleanup(allowlist_free))) struct allowlist allowed = {.with_private = with_private};
    struct proxy proxy = {&allowed, .no_proxy = env_value(env_value("no_proxy") ? "no_proxy" : "NO_PROXY")};
    for (size_t i = 0; i < hosts->count; i++)
        if (allowlist_add(&allowed, hosts->items[i]) < 0)
            return -1;
    int ends[2];
    if (upstream_from_env(false, &proxy.upstream[0]) < 0 || upstream_from_env(true, &proxy.upstream[1]) < 0)
        return -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail("start the proxy: %m");
    scoped_fd ours = ends[0];
    scoped_fd theirs = ends[1];
    pid_t pid = spawn(&(struct spawn){NO_STDIO, {theirs}, .title = "kern-egress"});
    if (pid == 0)
        serve(&proxy, theirs);
    if (pid < 0)
        return fail("start the proxy: %m");
    fd_drop(&theirs);
    if (read(ours, &(char){0}, 1) != 1)
        return fail("the proxy could not start");
    *egress = (struct egress){fd_take(&ours), allowlist_loopback(&allowed)};
    return 0;
}

int egress_keep_up(struct egress *egress, const struct strv *hosts)
{
    if (egress->channel >= 0 && poll(&(struct pollfd){egress->channel, 0, 0}, 1, 0) <= 0)
        return 0;
    fd_drop(&egress->channel);
    free(egress->loopback);
    return egress_start(egress, hosts, false);
}

int egress_offer_to_broker(const struct egress *egress)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return fail("make the way to the proxy: %m");
    scoped_fd proxys = ends[0];
    scoped_fd brokers = ends[1];
    if (report_send(egress->channel, (struct report){.kind = REPORT_PROXY, .fds = {proxys, status_fd()}, 2}) <
        0)
        return fail("reach the proxy: %m");
    return status_send((struct report){.kind = REPORT_PROXY, .text = egress->loopback, .fds = {brokers}, 1});
}

int egress_export(const struct egress *egress)
{
    scoped_str number = xasprintf("%d", egress->channel);
    if (fcntl(egress->channel, F_SETFD, 0) < 0 || setenv(CHANNEL_VARIABLE, number, 1) < 0 ||
        setenv(LOOPBACK_VARIABLE, egress->loopback, 1) < 0)
        return fail("pass on the proxy's socket: %m");
    return 0;
}

struct egress egress_import(void)
{
    const char *number = env_value(CHANNEL_VARIABLE), *loopback = env_value(LOOPBACK_VARIABLE);
    return number ? (struct egress){(int)strtol(number, NULL, 10), xstrdup(loopback ?: "")} : NO_EGRESS;
}
