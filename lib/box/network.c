#include "box/network.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/status.h"

/* Above the ports that the kernel hands out, and no server's habit. */
enum {
    PROXY_PORT = 63128
};

int network_start_loopback(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    scoped_fd control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (control < 0 || ioctl(control, SIOCSIFFLAGS, &loopback) < 0)
        return fail("bring up the box's loopback: %m");
    /* The setting belongs to this namespace: a server in the box may take port 80, as it could in Docker. A
     * container's read-only /proc/sys only costs that convenience. */
    write_small(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    return 0;
}

int network_offer_proxy(int egress)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(PROXY_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    scoped_fd listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0 ||
        report_send(egress, (struct report){.kind = REPORT_LISTENER, .fds = {listener}, .fd_count = 1}) < 0)
        return fail("open the proxy's port in the box: %m");
    return PROXY_PORT;
}
