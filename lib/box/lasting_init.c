#include "box/lasting_init.h"

#include <linux/sched.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/packet.h"
#include "base/privileges.h"
#include "base/procs.h"
#include "base/waiter.h"
#include "box/forked.h"
#include "spec/call_order.h"

struct call {
    int status;
    pid_t pid; /* 0 until a template's child has named itself at the gate */
    int gate;
};

struct init {
    const struct box_spec *spec;
    struct program program;
    int signals, proc;
    struct call *items;
    size_t count;
    struct process_usage counted; /* by the kernel, of all that has been reaped */
    struct process_usage orphans;
};

static int send_view(const char *home)
{
    struct packet view = {(void *)(home ?: ""), strlen(home ?: "") + 1,
                          .fds = {[VIEW_ROOT] = open("/", O_PATH | O_CLOEXEC),
                                  [VIEW_MOUNTS] = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC),
                                  [VIEW_NETWORK] = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC),
                                  [VIEW_USER] = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC)},
                          VIEW_FDS};
    int result = packet_send(CALL_CHANNEL, &view) < 0 ? fail("hand over the box's namespaces: %m") : 0;
    packet_close_fds(&view);
    return result;
}

static int announce_program(int proc)
{
    scoped_fd namespace = openat(proc, "self/ns/cgroup", O_RDONLY | O_CLOEXEC);
    scoped_fd self = pidfd_of(getpid());
    return namespace < 0 || self < 0
               ? fail("name the call's process: %m")
               : status_send(
                     (struct report){.kind = REPORT_CALL, .pid = getpid(), .fds = {namespace, self}, 2});
}

static int take_place(const struct init *init, const int *fds, const struct cgroup_doors *doors)
{
    const struct caps *caps = &init->spec->caps;
    if (init_enter_cgroup(doors) < 0 || announce_program(init->proc) < 0)
        return -1;
    if (caps->holder[CAP_PIDS] == HELD_BY_RLIMIT && caps_limit_processes(caps, 0) < 0)
        return fail("limit the number of processes: %m");
    if ((errno = (int)-privileges_drop_rest()))
        return fail("drop capabilities: %m");
    /* PID 1 keeps these numbers taken, so none is in another's way. */
    for (int fd = CALL_STDIN; fd <= CALL_CHANNEL; fd++)
        if (dup2(fds[fd], fd) < 0)
            return fail("take the call's fds: %m");
    return setsid() < 0 ? fail("start the call's session: %m") : 0;
}

/* Like fork. Under v2 a move takes a global lock, and is left for when the PID cap refuses a birth: a call
 * must be able to start in a full box, to end what fills it. */
static pid_t fork_program(int birthplace, struct cgroup_doors *doors)
{
    struct clone_args args = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (unsigned)birthplace};
    pid_t pid = birthplace < 0 ? -1 : (pid_t)syscall(SYS_clone3, &args, sizeof args);
    if (pid < 0)
        return fork();
    doors->count = 0;
    return pid;
}

static int start_program(const struct init *init, struct call *call, const int *fds,
                         struct cgroup_doors doors, int birthplace)
{
    if ((call->pid = fork_program(birthplace, &doors)))
        return call->pid < 0 ? fail("start the call's process: %m") : 0;
    status_adopt(call->status);
    if (take_place(init, fds, &doors) < 0)
        stage_fail();
    chain_enter_box(-1);
    signals_release();
    init->program.start(init->program.context);
    _exit(EXIT_FAILURE);
}

static int adopt_program(const struct init *init, struct call *call, struct child_wish wish)
{
    /* A template that is stuck must not hold up the other calls. */
    if (fcntl(wish.orders, F_SETFL, O_NONBLOCK) < 0)
        return fail("reach the template: %m");
    if ((call->gate = forked_order_child(init->spec, init->proc, wish)) < 0)
        return -1;
    send(call->gate, &(int){0}, sizeof(int), MSG_NOSIGNAL);
    return 0;
}

/* Returns false when the supervisor is gone. */
static bool take_order(struct init *init)
{
    struct call_order order;
    struct packet packet = {.head = &order, sizeof order};
    if (packet_receive(status_fd(), &packet, 0) != sizeof order)
        return false;
    if (packet.lost_fds) {
        packet_close_fds(&packet);
        return true;
    }
    struct call call = {fd_take(&packet.fds[CALL_STATUS]), .gate = -1};
    struct cgroup_doors doors = {.count = packet.fd_count - CALL_DOORS - (order.last != WITH_NO_MORE)};
    int last = packet.fds[CALL_DOORS + doors.count];
    memcpy(doors.fds, packet.fds + CALL_DOORS, doors.count * sizeof *doors.fds);
    if ((order.last == WITH_TEMPLATE
             ? adopt_program(init, &call, (struct child_wish){packet.fds, last, call.status, doors})
             : start_program(init, &call, packet.fds, doors, last)) == 0) {
        *array_push(init->items, init->count) = call;
    } else {
        report_send(call.status, (struct report){.kind = REPORT_FAILED, .text = last_error()});
        close(call.status);
    }
    packet_close_fds(&packet);
    return true;
}

static void forget(struct init *init, struct call *call)
{
    close(call->status);
    fd_drop(&call->gate);
    *call = init->items[--init->count];
}

static void read_gates(struct init *init)
{
    for (size_t i = init->count; i-- > 0;) {
        struct call *call = &init->items[i];
        ssize_t got = call->gate < 0 ? 0 : recv(call->gate, &call->pid, sizeof call->pid, MSG_DONTWAIT);
        if (got < 0 && errno == EAGAIN)
            continue;
        fd_drop(&call->gate);
        if (!call->pid)
            forget(init, call);
    }
}

static bool has_children(void)
{
    return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static void reap(struct init *init)
{
    bool has_orphans = false;
    struct rusage usage;
    int status;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0;) {
        struct report ending = {.kind = REPORT_EXIT, .exit = {status, .from_init = true}};
        struct call *call = NULL;
        read_gates(init);
        each_item (other, init)
            call = other->pid == pid ? other : call;
        struct process_usage *sum = call ? &ending.exit.usage : &init->orphans;
        sum->bytes_passed -= init->counted.bytes_passed;
        init_read_counters(&init->counted);
        sum->bytes_passed += init->counted.bytes_passed;
        usage_add(sum, &usage);
        has_orphans |= !call;
        if (!call)
            continue;
        ending.exit.others_left = has_children();
        report_send(call->status, ending);
        forget(init, call);
    }
    if (has_orphans)
        status_send((struct report){.kind = REPORT_REAPED, .exit.usage = init->orphans});
}

/* Returns false when the supervisor is gone. */
static bool serve_round(struct init *init)
{
    struct pollfd fds[2 + init->count];
    fds[0] = (struct pollfd){status_fd(), POLLIN, 0};
    fds[1] = (struct pollfd){init->signals, POLLIN, 0};
    for (size_t i = 0; i < init->count; i++)
        fds[2 + i] = (struct pollfd){init->items[i].gate, POLLIN, 0};
    poll(fds, COUNT(fds), -1);
    read_gates(init);
    if (fds[1].revents &&
        read(init->signals, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) > 0)
        reap(init);
    return !fds[0].revents || take_order(init);
}

static int begin(struct init *init, const char *home)
{
    if ((init->signals = signals_hold()) < 0)
        return -1;
    signals_reset();
    const int kept[] = {CALL_CHANNEL, status_fd(), init->signals, init_counters()};
    if (close_others(kept, COUNT(kept)) < 0 || (init->proc = open("/proc", O_PATH | O_CLOEXEC)) < 0)
        return fail("confine PID 1: %m");
    return send_view(home) < 0 ? -1 : status_send((struct report){.kind = REPORT_LASTING});
}

void lasting_init(const struct box_spec *spec, struct program program, const char *home)
{
    struct init init = {spec, .program = program};
    if (begin(&init, home) < 0)
        stage_fail();
    while (serve_round(&init))
        continue;
    _exit(128 + SIGKILL);
}
