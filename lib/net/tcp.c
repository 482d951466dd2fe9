#include "net/tcp.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/fd.h"

/* The kernel's default limit. musl's SOMAXCONN is only 128. */
enum {
    BACKLOG = 4096
};

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t len;
};

static struct address address_of(const struct endpoint *endpoint)
{
    struct in6_addr host = IN6ADDR_LOOPBACK_INIT;
    address_parse(endpoint->host, &host);
    in_port_t port = htons((uint16_t)endpoint->port);
    if (!IN6_IS_ADDR_V4MAPPED(&host))
        return (struct address){.v6 = {AF_INET6, port, .sin6_addr = host}, sizeof(struct sockaddr_in6)};
    struct address address = {.v4 = {AF_INET, port, .sin_zero = {0}}, sizeof(struct sockaddr_in)};
    memcpy(&address.v4.sin_addr, host.s6_addr + 12, sizeof address.v4.sin_addr);
    return address;
}

/* What passes has been through its sender's own delay. An accepted socket inherits the option. */
static int new_socket(const struct address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

int tcp_listen(struct endpoint *at)
{
    struct address address = address_of(at);
    scoped_fd fd = new_socket(&address);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address.any, address.len) < 0 || listen(fd, BACKLOG) < 0 ||
        (!at->port && getsockname(fd, &address.any, &address.len) < 0))
        return -1;
    at->port = ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port : address.v6.sin6_port);
    return fd_take(&fd);
}

int tcp_connect(const struct endpoint *to)
{
    struct address address = address_of(to);
    scoped_fd fd = new_socket(&address);
    return fd < 0 || (connect(fd, &address.any, address.len) < 0 && errno != EINPROGRESS) ? -1 : fd_take(&fd);
}

void tcp_reset_on_close(int socket)
{
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}

void tcp_end(int socket)
{
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
    shutdown(socket, SHUT_WR);
}

bool tcp_has_sent_all(int socket)
{
    int unsent = 0;
    setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){1}, sizeof(int));
    ioctl(socket, SIOCOUTQNSD, &unsent);
    return !unsent;
}
