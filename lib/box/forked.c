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

/* `order` and `report` own the fds that this adds to them. */
static int fill_in(struct packet *order, struct report *report, int proc, int *gate)
{
    static const char *const names[] = {JOINED_NAMESPACES(NAMESPACE_NAME)};
    int gates[2] = {-1, -1}, hatch[2] = {-1, -1};
    scoped_fd own = openat(proc, "self/ns", O_PATH | O_CLOEXEC);
    bool has_all = own >= 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, gates) == 0 &&
                   socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, hatch) == 0 &&
                   setsockopt(hatch[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0 &&
                   (order->fds[ORDER_WORKDIR] = open(".", O_PATH | O_CLOEXEC)) >= 0;
    *gate = gates[0];
    order->fds[ORDER_GATE] = gates[1];
    report->fds[0] = hatch[0];
    order->fds[ORDER_HATCH] = hatch[1];
    if (!has_all)
        return fail("prepare the box for a template's child: %m");
    for (int i = 0; i < NAMESPACE_COUNT; i++) {
        struct stat info;
        int *namespace = &order->fds[ORDER_NAMESPACES + i];
        if ((*namespace = openat(own, names[i], O_RDONLY | O_CLOEXEC)) < 0 || fstat(*namespace, &info) < 0)
            return fail("open the box's %s namespace: %m", names[i]);
        report->namespaces[i] = info.st_ino;
    }
    return 0;
}

int forked_order_child(const struct box_spec *spec, int proc, struct child_wish wish)
{
    char network = spec->settings->host_network ? SHARES_NETWORK : HAS_OWN_NETWORK;
    struct packet order = {&network, 1, .fd_count = ORDER_DOORS};
    struct report report = {.kind = REPORT_HATCH, .fd_count = 1};
    scoped_fd gate = -1;
    for (int i = 0; i < ORDER_DOORS; i++)
        order.fds[i] = i < ORDER_HATCH ? wish.streams[i] : -1;
    for (size_t i = 0; i < wish.doors.count; i++)
        order.fds[order.fd_count++] = wish.doors.fds[i];
    int result = fill_in(&order, &report, proc, &gate);
    if (result == 0 && (report_send(wish.status, report) < 0 || packet_send(wish.orders, &order) < 0))
        result = fail("reach the template: %m");
    fd_drop(&report.fds[0]);
    for (int i = ORDER_HATCH; i < ORDER_DOORS; i++)
        fd_drop(&order.fds[i]);
    return result < 0 ? -1 : fd_take(&gate);
}
