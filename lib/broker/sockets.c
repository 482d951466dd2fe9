/* A box under Landlock binds and connects no socket itself. One is made here, and takes the place of the
 * caller's, since a container does not let one process take another's fds. So options that were set before
 * are lost.
 *
 * On the host's network, the calls on an Internet socket are let through. Another thread could put a Unix
 * socket in its place meanwhile, so there the box has only such as are connected already. */
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "base/landlock.h"
#include "base/packet.h"
#include "broker/caller.h"
#include "net/network.h"
#include "net/tcp.h"

enum {
    BACKLOG = 4096
};

struct request {
    int fd;
    int unix_type; /* SOCK_STREAM, SOCK_SEQPACKET, or 0 for another family */
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
        char room[sizeof(struct sockaddr_storage) + 1]; /* so that a path always ends in a NUL */
    } address;
    socklen_t address_len;
};

static int read_request(struct caller *caller, struct request *request)
{
    char protocol[32] = "";
    request->fd = (int)caller->args[0];
    scoped_fd socket = caller_find(caller, request->fd, "", true);
    if (socket < 0)
        return -1;
    if (getxattr(fd_link(socket).path, "system.sockprotoname", protocol, sizeof protocol - 1) < 0)
        return errno = ENOTSOCK, -1;
    request->unix_type = str_is(protocol, "UNIX-STREAM") ? SOCK_STREAM
                         : str_is(protocol, "UNIX")      ? SOCK_SEQPACKET
                                                         : 0;
    request->address_len = caller->number == SYS_listen ? 0 : (socklen_t)caller->args[2];
    if (request->address_len > sizeof(struct sockaddr_storage))
        return errno = EINVAL, -1;
    return caller_read(caller, caller->args[1], &request->address, request->address_len);
}

static long replace(struct caller *caller, const struct request *request, int socket)
{
    long flags = socket < 0 ? -1 : caller_fd_fact(caller, request->fd, "flags:", 8);
    return flags < 0 || fcntl(socket, F_SETFL, flags & O_NONBLOCK) < 0 ||
                   caller_give(caller, socket, request->fd, (int)flags) < 0
               ? -errno
               : 0;
}

/* The socket must have its address as the caller spells it, and that path could be made to lead elsewhere. So
 * it is bound by a brief child, which Landlock holds to the box's places. Returns an errno. */
static int bind_confined(struct caller *caller, const struct request *request, int socket)
{
    char status[4096];
    const struct strv *writable = &caller->broker->writable;
    int ruleset = landlock_ruleset_new(false), workdir = caller_find(caller, AT_FDCWD, "", true);
    for (size_t i = 0; i < writable->count; i++)
        landlock_grant(ruleset, open(writable->items[i], O_PATH | O_NOFOLLOW), MAY_MAKE_SOCKET);
    const char *mask =
        read_small(caller->process, "status", status, sizeof status) > 0 ? strstr(status, "Umask:") : NULL;
    if (!mask || fchdir(workdir) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        landlock_enter(ruleset) < 0)
        return EPERM;
    umask((mode_t)strtol(mask + strlen("Umask:"), NULL, 8));
    return bind(socket, &request->address.any, request->address_len) < 0 ? errno : 0;
}

/* It listens at once, as this is the last that is seen of it. */
static long bind_to_path(struct caller *caller, const struct request *request, int socket)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(bind_confined(caller, request, socket));
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return -errno;
    return !WIFEXITED(status) ? -EINTR : -WEXITSTATUS(status) ?: as_answer(listen(socket, BACKLOG));
}

static long connect_to_path(struct caller *caller, const struct request *request, int socket)
{
    struct sockaddr_un found = {.sun_family = AF_UNIX};
    scoped_fd file = caller_find(caller, AT_FDCWD, request->address.local.sun_path, true);
    if (file < 0)
        return -errno;
    snprintf(found.sun_path, sizeof found.sun_path, "%s", fd_link(file).path);
    return caller_may_change(caller, file)
               ? as_answer(connect(socket, (struct sockaddr *)&found, sizeof found))
               : -EACCES;
}

static long answer_for_unix(struct caller *caller, const struct request *request)
{
    if (caller->number == SYS_listen)
        return 0;
    if (request->address.any.sa_family != AF_UNIX)
        return -EINVAL;
    /* An abstract name is the whole network namespace's. */
    if (!*request->address.local.sun_path)
        return -EACCES;
    scoped_fd made = socket(AF_UNIX, request->unix_type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (made < 0)
        return -errno;
    return (caller->number == SYS_bind ? bind_to_path : connect_to_path)(caller, request, made)
               ?: replace(caller, request, made);
}

/* On the loopback the outcome is known at once, unless the server's queue is full. Sets errno. */
static int connect_on_loopback(const struct endpoint *to)
{
    int cause = 0;
    scoped_fd socket = tcp_connect(to);
    if (socket >= 0 && poll(&(struct pollfd){socket, POLLOUT, 0}, 1, 10) > 0)
        getsockopt(socket, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    return cause ? errno = cause, -1 : fd_take(&socket);
}

/* Any user could reach a port that stayed open, so the proxy is sent one end of each connection. Clients set
 * options that only TCP has. */
static int connect_to_proxy(int proxy)
{
    struct endpoint meeting = {"127.0.0.1", 0};
    struct sockaddr_in own = {0}, peer = {0};
    scoped_fd listener = tcp_listen(&meeting);
    scoped_fd client = listener < 0 ? -1 : connect_on_loopback(&meeting);
    if (client < 0 || getsockname(client, (struct sockaddr *)&own, &(socklen_t){sizeof own}) < 0)
        return -1;
    scoped_fd server = accept4(listener, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}, SOCK_CLOEXEC);
    if (server < 0 || memcmp(&own, &peer, sizeof own) != 0 ||
        packet_send(proxy, &(struct packet){"", 1, .fds = {server}, 1}) < 0)
        return errno = ECONNREFUSED, -1;
    return fd_take(&client);
}

static bool is_endpoint(const struct endpoint *endpoint, const struct in6_addr *address, int port)
{
    struct in6_addr its;
    return endpoint->port == port && address_parse(endpoint->host, &its) && IN6_ARE_ADDR_EQUAL(&its, address);
}

/* Sets errno. */
static int connect_by_tcp(const struct broker *broker, const struct request *request)
{
    int family = request->address.any.sa_family, port = ntohs(request->address.v4.sin_port);
    if (family != AF_INET && family != AF_INET6)
        return errno = EAFNOSUPPORT, -1;
    struct in6_addr address =
        family == AF_INET ? address_from_v4(request->address.v4.sin_addr) : request->address.v6.sin6_addr;
    struct endpoint listed = {"127.0.0.1", PROXY_PORT};
    if (broker->proxy >= 0 && is_endpoint(&listed, &address, port))
        return connect_to_proxy(broker->proxy);
    for (const char *rest = broker->loopback; rest && *rest && endpoint_next(&rest, &listed) == 0;)
        if (is_endpoint(&listed, &address, port))
            return connect_on_loopback(&listed);
    bool is_loopback = IN6_IS_ADDR_LOOPBACK(&address) ||
                       (IN6_IS_ADDR_V4MAPPED(&address) && address.s6_addr[12] == IN_LOOPBACKNET);
    return errno = is_loopback ? ECONNREFUSED : ENETUNREACH, -1;
}

static long carry_out(struct caller *caller, void *unused)
{
    (void)unused;
    struct request request = {0};
    if (read_request(caller, &request) < 0)
        return -errno;
    if (request.unix_type)
        return answer_for_unix(caller, &request);
    if (caller->broker->shares_network)
        return LET_THROUGH;
    if (caller->number != SYS_connect)
        return -EACCES;
    scoped_fd made = connect_by_tcp(caller->broker, &request);
    return replace(caller, &request, made);
}

static long give_spent_socket(const struct caller *caller)
{
    int ends[2], type = (int)caller->args[1];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, (int)caller->args[2], ends) < 0)
        return -errno;
    close(ends[1]);
    scoped_fd spent = ends[0];
    return as_answer(caller_give(caller, spent, -1, type));
}

long answer_on_sockets(struct caller *caller)
{
    if (caller->number == SYS_socket)
        return give_spent_socket(caller);
    return caller->number == SYS_bind || caller->number == SYS_connect || caller->number == SYS_listen
               ? caller_act_as(caller, carry_out, NULL)
               : NOT_MINE;
}
