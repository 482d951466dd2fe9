/* Data goes from socket to socket through a pipe. One pipe serves all the connections, and stays with one
 * only while that has data that its reader has not taken. Nothing more is read for it meanwhile, so a slow
 * side holds back the other.
 *
 * Closing a socket resets it, unless the other side's clean end has been passed on to it. So nothing that is
 * cut short looks complete, even if this process is killed. */
#include "net/forward.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/spawn.h"
#include "net/tcp.h"

enum {
    SPLICE_BYTES = 1 << 20,
    /* A peer that only writes would never take the rest of a broken side's data, and so never be reset. */
    DROPPED_MAX = 1 << 20,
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
    bool has_ended; /* nothing more comes from it */
    bool is_broken; /* it takes no more, though what it has sent can still be read */
    bool is_told;   /* of the other's clean end */
};

struct connection {
    struct side client, server;
    size_t tried;   /* of the loopbacks */
    size_t dropped; /* bytes for a broken side */
    bool is_joined, is_closed;
};

struct forwarder {
    int epoll, port;
    int pipe[2]; /* empty, or -1 */
    size_t count;
    size_t unanswered; /* connections whose client is yet to get the server's end */
};

static volatile sig_atomic_t is_finishing;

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

static void swap_pipes(int a[2], int b[2])
{
    int kept[2] = {a[0], a[1]};
    memcpy(a, b, sizeof kept);
    memcpy(b, kept, sizeof kept);
}

static void drop_held(struct side *side)
{
    side->held = 0;
    fd_drop(&side->pipe[0]);
    fd_drop(&side->pipe[1]);
}

static void mark_broken(struct side *side)
{
    side->is_broken = true;
    drop_held(other_of(side));
}

/* A short write can swallow the socket's error, after which a read would show a clean end. The next write
 * fails again, hence the loop. */
static void pass_on(struct forwarder *forwarder, struct side *from)
{
    struct side *to = other_of(from);
    ssize_t sent;
    while ((sent = splice(from->pipe[0], NULL, to->socket, NULL, from->held, SPLICE_F_NONBLOCK)) > 0)
        if (!(from->held -= (size_t)sent)) {
            swap_pipes(from->pipe, forwarder->pipe);
            drop_held(from);
            return;
        }
    if (errno != EAGAIN)
        mark_broken(to);
}

static ssize_t fill_pipe(struct forwarder *forwarder, int socket)
{
    if (forwarder->pipe[0] < 0 && pipe2(forwarder->pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;
    return splice(socket, NULL, forwarder->pipe[1], NULL, SPLICE_BYTES, SPLICE_F_NONBLOCK);
}

static void take_in(struct forwarder *forwarder, struct side *from)
{
    struct side *to = other_of(from);
    ssize_t got = to->is_broken ? recv(from->socket, NULL, SPLICE_BYTES, MSG_TRUNC)
                                : fill_pipe(forwarder, from->socket);
    if (got > 0 && to->is_broken) {
        from->connection->dropped += (size_t)got;
    } else if (got > 0) {
        from->held = (size_t)got;
        swap_pipes(from->pipe, forwarder->pipe);
        pass_on(forwarder, from);
    } else if (!got || errno != EAGAIN) {
        from->has_ended = true;
        if (got < 0)
            mark_broken(from);
        if ((to->is_told = !from->is_broken))
            tcp_end(to->socket);
        forwarder->unanswered -= to->is_told && to == &to->connection->client;
    }
}

/* Whether all that is left to do is to reset it, once its socket has sent what it holds. */
static bool awaits_reset(struct side *side)
{
    return other_of(side)->is_broken && other_of(side)->has_ended;
}

/* A socket that has been shut down always counts as writable. */
static uint32_t wanted_of(struct side *side)
{
    return (side->held || side->has_ended ? 0 : EPOLLIN) |
           (other_of(side)->held || (awaits_reset(side) && !side->is_told) ? EPOLLOUT : 0);
}

static bool is_done_with(struct side *side)
{
    if (awaits_reset(side))
        return (side->is_told && side->has_ended) || tcp_has_sent_all(side->socket);
    return side->is_told && other_of(side)->is_told;
}

/* A server may also have accepted, answered and reset by now. */
static bool was_refused(int socket)
{
    int error = 0;
    getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error != ECONNRESET && error != EPIPE;
}

/* Returns whether the connection goes on. */
static bool advance(struct forwarder *forwarder, struct side *side, uint32_t events)
{
    struct connection *connection = side->connection;
    struct side *other = other_of(side);
    if (!connection->is_joined) {
        if (events & EPOLLERR && was_refused(side->socket))
            return try_next_address(forwarder, connection);
        tcp_reset_on_close(side->socket);
        connection->is_joined = true;
    }
    if (events & EPOLLERR)
        mark_broken(side);
    if (other->held && events & ~EPOLLIN)
        pass_on(forwarder, other);
    if (wanted_of(side) & EPOLLIN && events & ~EPOLLOUT)
        take_in(forwarder, side);
    if ((side->is_broken && other->is_broken) || connection->dropped > DROPPED_MAX)
        return false;
    return !is_done_with(side) && !is_done_with(other) && watch(forwarder, side, wanted_of(side)) &&
           watch(forwarder, other, wanted_of(other));
}

static void close_connection(struct forwarder *forwarder, struct connection *connection)
{
    struct side *const sides[] = {&connection->client, &connection->server};
    for (size_t i = 0; i < COUNT(sides); i++) {
        drop_held(sides[i]);
        fd_drop(&sides[i]->socket);
    }
    connection->is_closed = true;
    forwarder->count--;
    forwarder->unanswered -= !connection->client.is_told;
}

static void accept_one(struct forwarder *forwarder, int listener)
{
    int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED)
            nap(10 * MS); /* out of fds or memory, for now */
        return;
    }
    tcp_reset_on_close(client);
    struct connection *connection = xcalloc(1, sizeof *connection);
    connection->client = (struct side){connection, client, .pipe = {-1, -1}};
    connection->server = (struct side){connection, -1, .pipe = {-1, -1}};
    forwarder->count++;
    forwarder->unanswered++;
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
    int count = epoll_pwait(forwarder->epoll, events, EVENTS_AT_ONCE, -1, &(sigset_t){0});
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

static void note_finish(int signal)
{
    is_finishing = signal;
}

void forward_serve(int listener, int port)
{
    struct forwarder forwarder = {epoll_create1(EPOLL_CLOEXEC), port, .pipe = {-1, -1}};
    struct side door = {.socket = listener};
    int64_t fds = fd_limit_raise();
    size_t most = (size_t)MAX(1, MIN(CONNECTIONS_MAX, fds / FDS_OF_CONNECTION - 2));
    signal(SIGPIPE, SIG_IGN);
    sigset_t held = {0};
    sigaddset(&held, SIGTERM);
    sigprocmask(SIG_BLOCK, &held, NULL);
    signal(SIGTERM, note_finish);
    while ((!is_finishing || forwarder.unanswered) &&
           watch(&forwarder, &door, !is_finishing && forwarder.count < most ? EPOLLIN : 0))
        serve_round(&forwarder, &door);
    _exit(0);
}
