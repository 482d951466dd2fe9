/* The box's own network namespace. Making one takes as long as all the mounts, so kern-ns makes it while PID
 * 1 is busy with those, and sends it over their socket. */
#pragma once

/* Above the ports that the kernel hands out, and no server's habit. */
enum {
    PROXY_PORT = 63128
};

/* In kern-ns, which joins the user namespace of `box`, a pidfd, to do so. If `egress` is not -1, kern-egress
 * is sent a listener on the new loopback. */
int network_provide(int box, int link, int egress);
/* In PID 1. */
int network_join(int link);
