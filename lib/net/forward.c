/* Data goes from socket to socket through a pipe. One pipe serves all the connections, and stays with one
 * only while that has data that its reader has not taken. Nothing more is read for it meanwhile, so a slow
 * side holds back the other. */
#include "net/forward.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/spawn.h"
#include "net/tcp.h"

enum {
    PIPE_BYTES = 256 << 10,
    /* Further ones wait in the listener's queue. */
    CONNECTIONS_MAX = 2048,
    FDS_OF_CONNECTION = 6,
    EVENTS_AT_ONCE = 64
};

/* A server that listens on "localhost" may have taken either. */
static const char *const loopbacks[] = {"127.0.0.1", "::1"};

/* One socket, with what has been read from it. */
struct side {
    struct connection *connection;
    int socket;
    uint32_t watched; /* the events that epoll has for it */
    int pipe[2];      /* while `held` is not 0 */
    size_t held;
    bool has_ended;
};

struct connection {
    struct side client, server;
    size_t tried; /* of the loopbacks */
    bool is_joined, is_closed;
};

struct forwarder {
    int epoll, port;
    int pipe[2]; /* empty, or -1 */
    size_t count;
};

static struct side *other_of(struct side *side)
{
    struct connection *connection = side->connection;
    return side == &connection->client ? &connection->server : &connection->client;
}

/* A socket that has hung up would be reported for as long as epoll has it, whatever the events. */
static bool watch(const struct forwarder *forwarder, struct side *side, uint32_t events)
{
    int action = !side->watched ? EPOLL_CTL_ADD : events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;
    bool is_set = events == side->watched || epoll_ctl(forwarder->epoll, action, side->socket,
                                                       &(struct epoll_event){events, {side}}) == 0;
    side->watched = events;
    return is_set;
}

static bool try_next_address(const struct forwarder *forwarder, struct connection *connection)
{
    struct side *server = &connection->server;
    fd_drop(&server->socket);
    server->watched = 0;
    while (server->socket < 0 && connection->tried < COUNT(loopbacks)) {
        struct endpoint to = {.port = forwarder->port};
        memcpy(to.host, loopbacks[connection->tried], strlen(loopbacks[connection->tried]));
        connection->tried++;
        server->socket = tcp_connect(&to);
    }
    return server->socket >= 0 && watch(forwarder, server, EPOLLOUT);
}

static bool have_pipe(struct forwarder *forwarder)
{
    if (forwarder->pipe[0] >= 0)
        return true;
    if (pipe2(forwarder->pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return false;
    fcntl(forwarder->pipe[0], F_SETPIPE_SZ, PIPE_BYTES); /* only for speed */
    return true;
}

static void swap_pipes(int a[2], int b[2])
{
    int kept[2] = {a[0], a[1]};
    memcpy(a, b, sizeof kept);
    memcpy(b, kept, sizeof kept);
}

/* These two return false when the connection is broken. */

static bool pass_on(struct forwarder *forwarder, struct side *from)
{
    ssize_t sent = splice(from->pipe[0], NULL, other_of(from)->socket, NULL, from->held, SPLICE_F_NONBLOCK);
    if (sent < 0)
        return errno == EAGAIN;
    if ((from->held -= (size_t)sent))
        return true;
    swap_pipes(from->pipe, forwarder->pipe);
    fd_drop(&from->pipe[0]);
    fd_drop(&from->pipe[1]);
    return true;
}

static bool take_in(struct forwarder *forwarder, struct side *from)
{
    if (!have_pipe(forwarder))
        return false;
    ssize_t got = splice(from->socket, NULL, forwarder->pipe[1], NULL, PIPE_BYTES, SPLICE_F_NONBLOCK);
    if (got < 0)
        return errno == EAGAIN;
    if ((from->has_ended = !got)) {
        shutdown(other_of(from)->socket, SHUT_WR);
        return true;
    }
    from->held = (size_t)got;
    swap_pipes(from->pipe, forwarder->pipe);
    return pass_on(forwarder, from);
}

static uint32_t wanted_of(struct side *side)
{
    return (side->held || side->has_ended ? 0 : EPOLLIN) | (other_of(side)->held ? EPOLLOUT : 0);
}

static void drop_held(struct side *side)
{
    side->held = 0;
    fd_drop(&side->pipe[0]);
    fd_drop(&side->pipe[1]);
}

/* A peer that takes no more may have answered first, so its own direction goes on. */
static bool move(struct forwarder *forwarder, struct side *from,
                 bool (*step)(struct forwarder *, struct side *))
{
    if (step(forwarder, from))
        return true;
    bool was_writing = from->held;
    drop_held(from);
    from->has_ended = true;
    tcp_reset_on_close(from->socket);
    return was_writing;
}

/* Returns whether the connection goes on. */
static bool advance(struct forwarder *forwarder, struct side *side, uint32_t events)
{
    struct connection *connection = side->connection;
    struct side *other = other_of(side);
    if (!connection->is_joined) {
        if (events & EPOLLERR)
            return try_next_address(forwarder, connection);
        connection->is_joined = true;
    }
    if (other->held && events & ~EPOLLIN && !move(forwarder, other, pass_on))
        return false;
    if (wanted_of(side) & EPOLLIN && events & ~EPOLLOUT && !move(forwarder, side, take_in))
        return false;
    return !(side->has_ended && other->has_ended) && watch(forwarder, side, wanted_of(side)) &&
           watch(forwarder, other, wanted_of(other));
}

static void close_connection(struct forwarder *forwarder, struct connection *connection)
{
    struct side *const sides[] = {&connection->client, &connection->server};
    for (size_t i = 0; i < COUNT(sides); i++) {
        if (!sides[i]->has_ended)
            tcp_reset_on_close(sides[i]->socket);
        drop_held(sides[i]);
        fd_drop(&sides[i]->socket);
    }
    connection->is_closed = true;
    forwarder->count--;
}

static void accept_one(struct forwarder *forwarder, int listener)
{
    int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client < 0)
        return;
    struct connection *connection = xcalloc(1, sizeof *connection);
    connection->client = (struct side){connection, client, .pipe = {-1, -1}};
    connection->server = (struct side){connection, -1, .pipe = {-1, -1}};
    forwarder->count++;
    if (try_next_address(forwarder, connection))
        return;
    close_connection(forwarder, connection);
    free(connection);
}

static void serve_round(struct forwarder *forwarder, const struct side *listener)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    struct connection *closed[EVENTS_AT_ONCE]; /* a later event of this round may still lead to one */
    size_t closed_count = 0;
    int count = epoll_wait(forwarder->epoll, events, EVENTS_AT_ONCE, -1);
    for (int i = 0; i < count; i++) {
        struct side *side = events[i].data.ptr;
        if (side == listener)
            accept_one(forwarder, listener->socket);
        else if (!side->connection->is_closed && !advance(forwarder, side, events[i].events))
            close_connection(forwarder, closed[closed_count++] = side->connection);
    }
    while (closed_count)
        free(closed[--closed_count]);
}

void forward_serve(int listener, int port)
{
    struct forwarder forwarder = {epoll_create1(EPOLL_CLOEXEC), port, .pipe = {-1, -1}};
    struct side door = {.socket = listener};
    int64_t fds = fd_limit_raise();
    size_t most = (size_t)MAX(1, MIN(CONNECTIONS_MAX, fds / FDS_OF_CONNECTION - 2));
    signal(SIGPIPE, SIG_IGN);
    while (watch(&forwarder, &door, forwarder.count < most ? EPOLLIN : 0))
        serve_round(&forwarder, &door);
    _exit(1);
}
