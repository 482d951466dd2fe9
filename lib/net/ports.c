#include "net/ports.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/packet.h"
#include "base/privileges.h"
#include "base/procs.h"
#include "base/spawn.h"
#include "net/forward.h"
#include "net/tcp.h"

#define FINISH_PATIENCE (2 * SECOND)

enum {
    PORTS_MAX = 64
};

struct port *ports_add(struct ports *ports, struct port_map map)
{
    if (ports->count == PORTS_MAX)
        return fail_null("at most %d ports can be published", PORTS_MAX);
    scoped_str wanted = endpoint_text(&map.host);
    int listener = tcp_listen(&map.host);
    if (listener < 0)
        return fail_null("listen on %s: %m; %s", wanted,
                         errno == EADDRNOTAVAIL ? "give an address of this machine"
                         : errno == EACCES      ? "give a host port from 1024 up"
                                                : "give another host port, or none");
    struct port *port = array_push(ports->items, ports->count);
    *port = (struct port){map, listener, 0};
    return port;
}

int ports_add_all(struct ports *ports, const struct strv *texts)
{
    struct port_map map;
    each_item (text, texts)
        if (port_map_parse(*text, &map) < 0 || !ports_add(ports, map))
            return -1;
    return 0;
}

struct port *ports_find(const struct ports *ports, int port)
{
    each_item (one, ports)
        if (one->map.port == port)
            return one;
    return NULL;
}

/* Its owner has the power to join it. A change of user namespace can clear the parent-death signal. */
static int enter(int network, pid_t parent)
{
    scoped_fd owner = ioctl(network, NS_GET_USERNS);
    if (owner < 0 || setns(owner, CLONE_NEWUSER) < 0 || setns(network, CLONE_NEWNET) < 0 ||
        privileges_drop(0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return -1;
    return getppid() == parent ? close(network) : -1;
}

/* The namespace is left on the socket, for the other forwarders. */
static _Noreturn void become_forwarder(const struct port *port, int source, pid_t parent)
{
    struct packet packet = {.head = &(char){0}, 1};
    /* A packet wakes only one of those who wait in a receive, but all who poll. */
    wait_readable(source, NEVER);
    if (packet_receive(source, &packet, MSG_PEEK) <= 0)
        _exit(0); /* the box did not start, and has said why */
    if (enter(packet.fds[0], parent) < 0) {
        say("cannot publish port %d: join the box's network: %m", port->map.port);
        _exit(1);
    }
    dup2(STDIN_FILENO, STDERR_FILENO);
    close(source);
    forward_serve(port->listener, port->map.port);
}

/* Returns the socket on which they await the namespace. */
static int start_forwarders(struct ports *ports)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail("publish a port: %m");
    scoped_fd ours = ends[0];
    scoped_fd theirs = ends[1];
    pid_t parent = getpid();
    each_item (port, ports) {
        if (port->forwarder)
            continue;
        pid_t pid = spawn(&(struct spawn){{SPAWN_NULL, SPAWN_NULL, STDERR_FILENO},
                                          {theirs, port->listener},
                                          "kern-port",
                                          .own_session = true,
                                          SIGKILL});
        if (pid == 0)
            become_forwarder(port, theirs, parent);
        if (pid < 0)
            return fail("publish port %d: %m", port->map.port);
        port->forwarder = pid;
    }
    return fd_take(&ours);
}

int ports_forward(struct ports *ports, int network_namespace)
{
    bool is_needed = false;
    each_item (port, ports) {
        if (port->forwarder && waitpid(port->forwarder, NULL, WNOHANG) != 0)
            port->forwarder = 0;
        is_needed |= !port->forwarder;
    }
    scoped_fd socket = is_needed ? start_forwarders(ports) : -1;
    if (socket >= 0 && packet_send(socket, &(struct packet){"", 1, .fds = {network_namespace}, 1}) < 0)
        return fail("publish a port: %m");
    return is_needed && socket < 0 ? -1 : 0;
}

int ports_forward_later(struct ports *ports, const struct strv *texts)
{
    for (size_t i = 0; i < ports->count; i++) {
        struct port_map asked;
        scoped_str chosen = endpoint_text(&ports->items[i].map.host);
        if (port_map_parse(texts->items[i], &asked) == 0 && !asked.host.port)
            say("port %d of the box is at %s", asked.port, chosen);
    }
    int socket = ports->count ? start_forwarders(ports) : 0;
    each_item (port, ports)
        fd_drop(&port->listener);
    return socket;
}

void ports_finish(struct ports *ports)
{
    int64_t give_up = now() + FINISH_PATIENCE;
    each_item (port, ports) {
        /* One that has been reaped has left its pid to others. */
        scoped_fd forwarder = waitpid(port->forwarder, NULL, WNOHANG) == 0 ? pidfd_of(port->forwarder) : -1;
        if (forwarder >= 0 && pidfd_signal(forwarder, SIGTERM) == 0)
            wait_readable(forwarder, MAX(0, give_up - now()));
    }
}

void ports_pause(struct ports *ports)
{
    each_item (port, ports) {
        if (port->forwarder && kill(port->forwarder, SIGKILL) == 0)
            waitpid(port->forwarder, NULL, 0);
        port->forwarder = 0;
    }
}

void ports_close(struct ports *ports)
{
    ports_pause(ports);
    each_item (port, ports)
        fd_drop(&port->listener);
    free(ports->items);
    *ports = (struct ports){0};
}

void ports_put(const struct ports *ports, struct json_out *out)
{
    each_item (port, ports) {
        scoped_str host = endpoint_text(&port->map.host);
        json_open_object(out, NULL);
        json_put_int(out, "port", port->map.port);
        json_put_text(out, "host", host);
        json_close_object(out);
    }
}
