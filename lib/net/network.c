#include "net/network.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/bare.h"
#include "base/cores.h"
#include "base/fd.h"
#include "base/packet.h"
#include "base/status.h"
#include "net/tcp.h"

/* The setting belongs to this namespace: a server in the box may take port 80, as it could in Docker. A
 * container's read-only /proc/sys only costs that convenience. */
static void free_low_ports(int proc)
{
    long setting =
        bare_call(SYS_openat, proc, "sys/net/ipv4/ip_unprivileged_port_start", O_WRONLY | O_CLOEXEC);
    if (setting >= 0)
        bare_call(SYS_write, setting, "0", 1);
}

/* It shares PID 1's memory and fds, and leaves the ones that it opens to PID 1's closing of all. Returns an
 * errno. */
static int make_namespace(void *argument)
{
    static struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    const struct network_job *job = argument;
    long result = bare_call(SYS_unshare, CLONE_NEWNET);
    long control = result < 0 ? result : bare_call(SYS_socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC);
    result = control < 0 ? control : bare_call(SYS_ioctl, control, SIOCSIFFLAGS, &loopback);
    long namespace = result < 0 ? result : bare_call(SYS_ioctl, control, SIOCGSKNS);
    result = namespace < 0 ? namespace : bare_call(SYS_dup3, namespace, job->namespace, O_CLOEXEC);
    if (result < 0)
        return (int)-result;
    free_low_ports(job->proc);
    return 0;
}

int network_begin(struct network_job *job, int proc)
{
    static _Alignas(16) char stack[16 << 10];
    job->proc = proc;
    job->namespace = fcntl(status_fd(), F_DUPFD_CLOEXEC, 3); /* any fd will do to hold the number */
    job->maker = job->namespace < 0
                     ? -1
                     : clone(make_namespace, stack + sizeof stack, CLONE_MEMORY | CLONE_FILES | SIGCHLD, job);
    if (job->maker < 0)
        return fail("start making the box's network: %m");
    send_to_another_core(job->maker);
    return 0;
}

/* Sets errno. `text` is where the proxy is to pass its clients on to, or NULL. */
static int offer_listener(int egress, struct endpoint at, const char *text)
{
    scoped_fd listener = tcp_listen(&at);
    struct report offer = {.kind = REPORT_LISTENER, .text = text, .fds = {listener, status_fd()}, 2};
    return listener < 0 ? -1 : report_send(egress, offer);
}

static int offer_listeners(struct network_links links)
{
    if (offer_listener(links.egress, (struct endpoint){"127.0.0.1", PROXY_PORT}, NULL) < 0)
        return fail("open the proxy's port in the box: %m");
    for (const char *rest = *links.loopback ? links.loopback : NULL; rest;) {
        struct endpoint at;
        if (endpoint_next(&rest, &at) < 0)
            return -1;
        scoped_str text = endpoint_text(&at);
        /* It may be listed twice, and the host may have no IPv6. */
        if (offer_listener(links.egress, at, text) < 0 && errno != EADDRINUSE && errno != EAFNOSUPPORT &&
            errno != EADDRNOTAVAIL)
            return fail("open %s in the box: %m", text);
    }
    return 0;
}

int network_finish(struct network_job *job, struct network_links links)
{
    int status;
    if (waitpid(job->maker, &status, 0) < 0)
        return fail("wait for the box's network namespace: %m");
    errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
    if (errno)
        return fail("make the box's network namespace: %m");
    if (setns(job->namespace, CLONE_NEWNET) < 0)
        return fail("join the box's network namespace: %m");
    struct packet namespace = {"", 1, .fds = {job->namespace}, 1};
    if (links.forwarders && packet_send(links.forwarders, &namespace) < 0)
        return fail("publish the box's ports: %m");
    return links.egress < 0 ? 0 : offer_listeners(links);
}
