#include "net/network.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/status.h"

/* The kernel's default limit. musl's SOMAXCONN is only 128. */
enum {
    BACKLOG = 4096
};

/* Returns the namespace. */
static int start_loopback(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    scoped_fd control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (control < 0 || ioctl(control, SIOCSIFFLAGS, &loopback) < 0)
        return fail("bring up the box's loopback: %m");
    /* The setting belongs to this namespace: a server in the box may take port 80, as it could in Docker. A
     * container's read-only /proc/sys only costs that convenience. */
    write_small(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    int namespace = ioctl(control, SIOCGSKNS);
    return namespace < 0 ? fail("open the box's network namespace: %m") : namespace;
}

static int offer_proxy(int egress)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(PROXY_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    scoped_fd listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, BACKLOG) < 0 ||
        report_send(egress, (struct report){.kind = REPORT_LISTENER, .fds = {listener}, .fd_count = 1}) < 0)
        return fail("open the proxy's port in the box: %m");
    return 0;
}

int network_provide(int box, int link, int egress)
{
    if (setns(box, CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNET) < 0)
        return fail("make the box's network namespace: %m");
    scoped_fd namespace = start_loopback();
    if (namespace < 0 || (egress >= 0 && offer_proxy(egress) < 0))
        return -1;
    if (report_send(link, (struct report){.kind = REPORT_BOX, .fds = {namespace}, .fd_count = 1}) < 0)
        return fail("send the box its network namespace: %m");
    return 0;
}

int network_join(int link)
{
    struct report offer;
    char text[ERROR_MAX];
    if (wait_readable(link, NEVER) <= 0 || !status_receive(link, &offer, text))
        return fail("kern-ns sent no network namespace");
    scoped_fd namespace = offer.fds[0];
    return setns(namespace, CLONE_NEWNET) < 0 ? fail("join the box's network namespace: %m") : 0;
}
