#include "net/proxy.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/status.h"
#include "net/proxy_request.h"
#include "net/tcp.h"

#define HEAD_PATIENCE (60 * SECOND)
enum {
    CONNECT_SECONDS = 10,
    /* How long a peer may leave a broken side's last data untaken. It may be stuck in a write. */
    CUT_PATIENCE_MS = 5000,
    FLOW_BYTES = 32 << 10
};

static int refuse(int client, const char *status, const char *reason)
{
    /* The status line has the reason too: after CONNECT, it is all that most clients show. */
    scoped_str reply = xasprintf("HTTP/1.1 %s: %s\r\nContent-Type: text/plain\r\nContent-Length: "
                                 "%zu\r\nConnection: close\r\n\r\nkern: %s\n",
                                 status, reason, strlen(reason) + strlen("kern: \n"), reason);
    write_all(client, reply, strlen(reply));
    /* Closing with a body unread would reset the connection, and the client would not see the reply. */
    shutdown(client, SHUT_WR);
    char unread[4096];
    for (int64_t give_up = now() + SECOND; now() < give_up && wait_readable(client, give_up - now()) > 0 &&
                                           read(client, unread, sizeof unread) > 0;)
        ;
    return -1;
}

static int deny(int client, int status, const struct endpoint *to, const char *why)
{
    bool usual = to->port == 80 || to->port == 443, v6 = strchr(to->host, ':');
    scoped_str name = usual ? xstrdup(to->host) : xasprintf(v6 ? "[%s]:%d" : "%s:%d", to->host, to->port);
    scoped_str reason = xasprintf("%s %s", name, why);
    report_send(status, (struct report){.kind = REPORT_DENIED, .text = name});
    return refuse(client, "403 Forbidden", reason);
}

/* Returns the length of the head. `into` may hold more. */
static ssize_t read_head(int fd, struct buf *into)
{
    char chunk[4096];
    ssize_t got;
    while (into->len < PROXY_HEAD_MAX && wait_readable(fd, HEAD_PATIENCE) > 0 &&
           (got = read(fd, chunk, sizeof chunk)) > 0) {
        buf_add(into, chunk, (size_t)got);
        for (const char *at = into->data; (at = memchr(at, '\n', into->len - (size_t)(at - into->data)));
             at++)
            if (str_after(at, "\n\r\n") || str_after(at, "\n\n"))
                return strchr(at + 1, '\n') + 1 - into->data;
    }
    return -1;
}

static int connect_to(const struct addrinfo *address)
{
    const struct timeval patience = {.tv_sec = CONNECT_SECONDS}, forever = {0};
    scoped_fd fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        connect(fd, address->ai_addr, address->ai_addrlen) < 0)
        return fail("%s", strerror(errno == EINPROGRESS ? ETIMEDOUT : errno));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &forever, sizeof forever);
    return fd_take(&fd);
}

static struct addrinfo *resolve(const struct endpoint *endpoint)
{
    scoped_str port = xasprintf("%d", endpoint->port);
    struct addrinfo *found = NULL;
    int code = getaddrinfo(endpoint->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    return code ? fail_null("%s", gai_strerror(code)) : found;
}

static struct in6_addr address_of(const struct addrinfo *info)
{
    return info->ai_family == AF_INET ? address_from_v4(((struct sockaddr_in *)info->ai_addr)->sin_addr)
                                      : ((struct sockaddr_in6 *)info->ai_addr)->sin6_addr;
}

static int connect_upstream(const struct upstream *upstream)
{
    struct addrinfo *found = resolve(&upstream->at);
    int fd = -1;
    for (const struct addrinfo *at = found; at && fd < 0; at = at->ai_next)
        fd = connect_to(at);
    if (found)
        freeaddrinfo(found);
    return fd < 0 ? fail("the host's own proxy: %s", last_error()) : fd;
}

enum {
    UNREACHABLE = -1,
    NOT_PUBLIC = -2
};

/* The name is looked up once, and the connection goes to an address that was checked, so it cannot change in
 * between. Behind another proxy the host may have no DNS at all, and that proxy has the last word on the
 * address. */
static int open_route(const struct proxy *proxy, const struct endpoint *to, const struct upstream *via)
{
    struct addrinfo *found = resolve(to);
    bool any_allowed = !found;
    int fd = UNREACHABLE;
    for (const struct addrinfo *at = found; at && fd < 0; at = at->ai_next) {
        struct in6_addr address = address_of(at);
        if (!allowlist_has_address(proxy->allowed, &address, to->port))
            continue;
        any_allowed = true;
        if (!via)
            fd = connect_to(at);
    }
    if (found)
        freeaddrinfo(found);
    return !any_allowed ? NOT_PUBLIC : via ? connect_upstream(via) : fd;
}

#define CLOSE_HEADER "Connection: close\r\n"

struct flow {
    int from, to;
    size_t start, end;
    int64_t left; /* how much more may pass */
    bool ended;
    bool is_cut;         /* `from` is broken, so the end of its data is no clean one */
    bool in_status_line; /* of a plain HTTP answer */
    char data[FLOW_BYTES + sizeof CLOSE_HEADER];
};

/* A connection carries one request, which not every server repeats in its answer. A client that is not told
 * sends its next request on the same connection, where it is lost. */
static void announce_close(struct flow *flow)
{
    char *line_end = memchr(flow->data, '\n', flow->end);
    if (!line_end)
        return;
    char *rest = line_end + 1;
    const size_t len = sizeof CLOSE_HEADER - 1;
    memmove(rest + len, rest, flow->end - (size_t)(rest - flow->data));
    memcpy(rest, CLOSE_HEADER, len);
    flow->end += len;
    flow->in_status_line = false;
}

/* Returns false when `to` is broken. */
static bool advance(struct flow *flow)
{
    if (flow->start == flow->end) {
        ssize_t got = recv(flow->from, flow->data, FLOW_BYTES, MSG_DONTWAIT);
        if (got < 0 && errno == EAGAIN)
            return true;
        flow->is_cut |= got < 0;
        flow->ended = got <= 0;
        flow->start = 0;
        flow->end = (size_t)MIN(MAX(got, 0), flow->left);
        flow->left -= (int64_t)flow->end;
        if (flow->in_status_line)
            announce_close(flow);
        if (flow->ended && !flow->is_cut)
            tcp_end(flow->to);
    }
    if (flow->start == flow->end)
        return true;
    ssize_t sent =
        send(flow->to, flow->data + flow->start, flow->end - flow->start, MSG_DONTWAIT | MSG_NOSIGNAL);
    flow->start += sent > 0 ? (size_t)sent : 0;
    return sent >= 0 || errno == EAGAIN;
}

/* Reads only when the last read has been sent, so a slow side holds back the other and nothing piles up. A
 * side that has not been passed the other's clean end is reset when it is closed. */
static void join(int client, int server, int status, int64_t client_may_send, bool tunnel)
{
    struct flow flows[2] = {{client, server, .left = client_may_send},
                            {server, client, .left = INT64_MAX, .in_status_line = !tunnel}};
    for (size_t i = 0; i < COUNT(flows); i++) {
        setsockopt(flows[i].to, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        tcp_reset_on_close(flows[i].to);
    }
    while (!flows[0].ended || !flows[1].ended) {
        struct pollfd fds[3] = {[2].fd = status};
        for (size_t i = 0; i < COUNT(flows); i++) {
            bool pending = flows[i].start < flows[i].end;
            fds[i] = (struct pollfd){flows[i].ended ? -1
                                     : pending      ? flows[i].to
                                                    : flows[i].from,
                                     pending ? POLLOUT : POLLIN, 0};
        }
        if (!poll(fds, COUNT(fds), flows[0].is_cut || flows[1].is_cut ? CUT_PATIENCE_MS : -1) ||
            fds[2].revents)
            return;
        for (size_t i = 0; i < COUNT(flows); i++) {
            struct flow *flow = &flows[i], *back = &flows[!i];
            /* A side that stops reading may still have an answer on its way. */
            if (fds[i].revents && !flow->ended && !advance(flow))
                flow->ended = back->is_cut = true;
            back->ended |= flow->ended && flow->is_cut;
        }
    }
    for (size_t i = 0; i < COUNT(flows); i++)
        if (flows[i].is_cut && !tcp_has_sent_all(flows[i].to))
            poll((struct pollfd[]){{flows[i].to, POLLOUT, 0}, {status, 0, 0}}, 2, CUT_PATIENCE_MS);
}

/* Another proxy would take whatever follows on this connection as further requests, for any host. So the
 * client is joined to it only through a tunnel that it has granted. */
static int open_tunnel(int server, const struct proxy_request *request, const struct upstream *via,
                       struct buf *early)
{
    scoped_buf head = {0};
    proxy_request_write(request, true, via->authorization, &head);
    ssize_t len = write_all(server, head.data, head.len) < 0 ? -1 : read_head(server, early);
    const char *status = len < 0 ? NULL : strchr(early->data, ' ');
    if (!status || status[1] != '2')
        return fail("the host's own proxy answered%.4s", status ? status : " no");
    memmove(early->data, early->data + len, early->len -= (size_t)len);
    return 0;
}

int proxy_serve(const struct proxy *proxy, int client, int status)
{
    scoped_buf input = {0};
    scoped_buf early = {0};
    scoped_buf head = {0};
    scoped_proxy_request request = {0};
    ssize_t len = read_head(client, &input);
    if (len < 0 || proxy_request_parse(input.data, (size_t)len, &request) < 0)
        return refuse(client, "400 Bad Request",
                      len < 0 ? "the request's head is incomplete or too long" : last_error());
    if (!allowlist_has_host(proxy->allowed, &request.to))
        return deny(client, status, &request.to, "is not in --egress-allow");

    const struct upstream *via = &proxy->upstream[request.tunnel];
    if (!via->at.port || upstream_bypassed(proxy->no_proxy, &request.to))
        via = NULL;
    scoped_fd server = open_route(proxy, &request.to, via);
    if (server == NOT_PUBLIC)
        return deny(client, status, &request.to,
                    "resolves to a loopback, private or link-local address; --egress-allow must list that "
                    "address and port too");
    if (server < 0 || (via && request.tunnel && open_tunnel(server, &request, via, &early) < 0)) {
        scoped_str reason = xasprintf("cannot reach %s: %s", request.to.host, last_error());
        return refuse(client, "502 Bad Gateway", reason);
    }
    /* Where a body of unknown length ends, a request of the box's own making could begin. */
    if (via && !request.tunnel && request.body_len == INT64_MAX)
        return refuse(client, "411 Length Required",
                      "behind the host's own proxy, plain HTTP needs a Content-Length");
    if (request.tunnel)
        buf_printf(&head, "HTTP/1.1 200 Connection established\r\n\r\n");
    else
        proxy_request_write(&request, via, via ? via->authorization : "", &head);
    int64_t body = MIN((int64_t)input.len - len, request.body_len);
    if (write_all(request.tunnel ? client : server, head.data, head.len) == 0 &&
        write_all(client, early.data, early.len) == 0 &&
        write_all(server, input.data + len, (size_t)body) == 0)
        join(client, server, status, request.body_len - body, request.tunnel);
    return 0;
}

void proxy_pass_through(const struct proxy *proxy, int client, int status, const struct endpoint *to)
{
    scoped_fd server = open_route(proxy, to, NULL);
    if (server >= 0)
        join(client, server, status, INT64_MAX, true);
    else
        tcp_reset_on_close(client);
}
