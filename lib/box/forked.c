#include "box/forked.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "base/packet.h"
#include "base/status.h"

int forked_offer_pid_namespace(int proc)
{
    scoped_fd namespace = openat(proc, "self/ns/pid", O_RDONLY | O_CLOEXEC);
    return namespace < 0 ? fail("open the template's PID namespace: %m")
                         : status_send((struct report){
                               .kind = REPORT_PID_NAMESPACE, .fds = {namespace}, .fd_count = 1});
}

/* Its fds are left open: PID 1 closes them all at once. */
int forked_order_child(const struct box_spec *spec, int proc)
{
    static const char *const names[] = {JOINED_NAMESPACES(NAMESPACE_NAME)};
    int gate[2], hatch[2], own = openat(proc, "self/ns", O_PATH | O_CLOEXEC);
    int workdir = open(".", O_PATH | O_CLOEXEC);
    if (own < 0 || workdir < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, gate) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET, 0, hatch) < 0)
        return fail("prepare the box for a template's child: %m");
    char network = spec->settings->host_network ? SHARES_NETWORK : HAS_OWN_NETWORK;
    struct packet order = {&network, 1, .fds = {0, 1, 2, ORDER_CHANNEL, hatch[1], gate[1], workdir},
                           ORDER_DOORS};
    struct report report = {.kind = REPORT_HATCH, .fds = {hatch[0]}, .fd_count = 1};
    for (int i = 0; i < NAMESPACE_COUNT; i++) {
        struct stat info;
        int *namespace = &order.fds[ORDER_NAMESPACES + i];
        if ((*namespace = openat(own, names[i], O_RDONLY)) < 0 || fstat(*namespace, &info) < 0)
            return fail("open the box's %s namespace: %m", names[i]);
        report.namespaces[i] = info.st_ino;
    }
    for (size_t i = 0; i < spec->doors.count; i++)
        order.fds[order.fd_count++] = spec->doors.fds[i];
    if (status_send(report) < 0)
        return -1;
    return packet_send(spec->orders, &order) < 0 ? fail("reach the template: %m") : gate[0];
}
