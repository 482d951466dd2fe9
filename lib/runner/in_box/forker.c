/* Forks a warm Python into boxes. The image's own interpreter loads this as an extension module, so it is
 * linked to no library, and calls only what every Python from 3.8 on and every C library has.
 *
 *   template        has joined the box's PID namespace, for its children only
 *   └ go-between    is in that namespace, and shares the template's memory. It forks, and exits at once
 *     └ child       which the box's PID 1 adopts, as if it had started it
 *
 * The fork is the C library's, so that the handlers of BLAS and of allocators run. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>

#include "base/fork_order.h"
#include "base/privileges.h"

typedef struct python_object object;
struct python_method {
    const char *name;
    object *(*call)(object *self, object *argument);
    int flags;
    const char *doc;
};
enum {
    NO_ARGUMENT = 4,
    ONE_ARGUMENT = 8
};
extern object *PyExc_StopIteration;
object *PyBool_FromLong(long value);
long PyLong_AsLong(object *number);
object *PyCFunction_NewEx(struct python_method *method, object *self, object *module);
object *Py_BuildValue(const char *format, ...);
void PyErr_SetObject(object *kind, object *arguments);
void PyOS_BeforeFork(void);
void PyOS_AfterFork_Parent(void);
void PyOS_AfterFork_Child(void);

struct order {
    char network;
    int fds[ORDER_FDS_MAX];
    size_t fd_count;
};

/* The template ends when no order can come any more. */
static void receive(struct order *order)
{
    union {
        struct cmsghdr head;
        int words[CMSG_SPACE(sizeof order->fds) / sizeof(int)];
    } rights = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&order->network, 1},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    long got;
    while ((got = bare_call(SYS_recvmsg, ORDERS_FD, &message)) == -EINTR)
        continue;
    if (got <= 0 || message.msg_flags & MSG_CTRUNC ||
        rights.head.cmsg_len < CMSG_LEN(ORDER_DOORS * sizeof(int)))
        _exit(1);
    order->fd_count = (rights.head.cmsg_len - CMSG_LEN(0)) / sizeof(int);
    for (size_t i = 0; i < order->fd_count; i++)
        order->fds[i] = rights.words[CMSG_LEN(0) / sizeof(int) + i];
}

/* Returns whether `result` is good, and else tells the supervisor. */
static bool passes(int hatch, long result, const char *step)
{
    static struct entry_report report;
    if (result >= 0)
        return true;
    report.cause = (int)-result;
    for (size_t i = 0; i + 1 < sizeof report.step && (report.step[i] = step[i]);)
        i++;
    bare_call(SYS_sendto, hatch, &report, sizeof report, MSG_NOSIGNAL);
    return false;
}

static void must(int hatch, long result, const char *step)
{
    if (!passes(hatch, result, step))
        _exit(1);
}

/* A user namespace that is joined gives them all again. */
static long drop_capabilities(void)
{
    long result = bare_call(SYS_prctl, PR_SET_SECUREBITS, NO_WAY_BACK), capability = 0;
    while (result == 0)
        result = bare_call(SYS_prctl, PR_CAPBSET_DROP, capability++);
    return result == -EINVAL && capability > CAP_AUDIT_READ ? privileges_drop_rest() : result;
}

/* The template's filter is a box's but for these two calls, and its listener serves the child too. */
static long close_the_way_in(void)
{
    static const struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_setns, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_unshare, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JEQ, ENTRY_MARK, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {sizeof code / sizeof *code, (struct sock_filter *)code};
    return bare_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}

static long meet_init(int gate)
{
    int pid = (int)bare_call(SYS_getpid), cause = ECHILD;
    long result = bare_call(SYS_sendto, gate, &pid, sizeof pid, MSG_NOSIGNAL);
    if (result >= 0)
        result = bare_call(SYS_read, gate, &cause, sizeof cause);
    return result < 0 ? result : -cause;
}

/* Returns only once the supervisor has checked this process. */
static void enter(const struct order *order, long go_between)
{
    static const int flags[] = {JOINED_NAMESPACES(NAMESPACE_FLAG)};
    const int *fds = order->fds, hatch = fds[ORDER_HATCH];
    for (size_t door = ORDER_DOORS; door < order->fd_count; door++)
        must(hatch, bare_call(SYS_write, fds[door], "0", 1), "join the cgroup");
    for (int i = NAMESPACE_mnt; i < NAMESPACE_COUNT; i++)
        if (i != NAMESPACE_net || order->network == HAS_OWN_NETWORK)
            must(hatch, bare_call(SYS_setns, fds[ORDER_NAMESPACES + i], flags[i], ENTRY_MARK),
                 "join a namespace");
    must(hatch, bare_call(SYS_unshare, CLONE_NEWCGROUP, 0, ENTRY_MARK), "make the cgroup namespace");
    must(hatch, bare_call(SYS_fchdir, fds[ORDER_WORKDIR]), "enter the working directory");
    must(hatch, bare_call(SYS_setpgid, 0, 0), "make the process group");
    must(hatch, meet_init(fds[ORDER_GATE]), "meet PID 1");
    /* The template keeps 0 to 4 open, so none of these is in another's way. */
    for (int fd = ORDER_STDIN; fd <= ORDER_HATCH; fd++)
        must(hatch, bare_call(SYS_dup3, fds[fd], fd), "take the box's fds");
    must(ORDER_HATCH, bare_call(SYS_close_range, ORDER_HATCH + 1, ~0U), "close the template's fds");
    /* Last, as only its capabilities keep the other processes of a lasting box from tracing it. */
    must(ORDER_HATCH, close_the_way_in(), "load the filter");
    must(ORDER_HATCH, drop_capabilities(), "drop capabilities");
    while (bare_call(SYS_kill, go_between, 0) == 0)
        bare_call(SYS_nanosleep, &(struct timespec){.tv_nsec = 10000});
    static const struct entry_report entered;
    char admitted;
    if (bare_call(SYS_sendto, ORDER_HATCH, &entered, sizeof entered, MSG_NOSIGNAL) < 0 ||
        bare_call(SYS_read, ORDER_HATCH, &admitted, 1) != 1)
        _exit(1);
    bare_call(SYS_close, ORDER_HATCH);
}

/* Like fork, but that it returns whether this is the child. */
static bool fork_into(const struct order *order)
{
    const int hatch = order->fds[ORDER_HATCH];
    if (!passes(hatch,
                bare_call(SYS_setns, order->fds[ORDER_NAMESPACES + NAMESPACE_pid], CLONE_NEWPID, ENTRY_MARK),
                "join the PID namespace"))
        return false;
    pid_t go_between = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (go_between == 0) {
        // NOLINTBEGIN(clang-analyzer-unix.Vfork): only the fork's child, which has its own memory, returns.
        long session = bare_call(SYS_setsid);
        must(hatch, session, "start the session");
        pid_t child = fork();
        if (child)
            _exit(!passes(hatch, child < 0 ? -errno : 0, "fork"));
        enter(order, session);
        return true;
        // NOLINTEND(clang-analyzer-unix.Vfork)
    }
    if (passes(hatch, go_between < 0 ? -errno : 0, "fork"))
        while (bare_call(SYS_wait4, go_between) == -EINTR)
            continue;
    return false;
}

static object *fork_next(object *self, object *nothing)
{
    (void)self, (void)nothing;
    struct order order = {0};
    receive(&order);
    PyOS_BeforeFork();
    if (fork_into(&order)) {
        PyOS_AfterFork_Child();
        return PyBool_FromLong(true);
    }
    for (size_t i = 0; i < order.fd_count; i++)
        bare_call(SYS_close, order.fds[i]);
    PyOS_AfterFork_Parent();
    return PyBool_FromLong(false);
}

/* Has the libraries do what they do ahead of a fork. */
static object *trial_fork(object *self, object *nothing)
{
    (void)self, (void)nothing;
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    return PyBool_FromLong(child > 0 && bare_call(SYS_wait4, child) == child);
}

static object *exit_from_c(object *self, object *code)
{
    (void)self;
    exit((int)PyLong_AsLong(code));
}

/* A module would need a structure whose layout differs among builds of Python. So this fails, with the
 * functions as the exception's arguments. */
object *PyInit_forker(void);
object *PyInit_forker(void)
{
    static struct python_method methods[] = {{"fork_next", fork_next, NO_ARGUMENT, NULL},
                                             {"trial_fork", trial_fork, NO_ARGUMENT, NULL},
                                             {"exit_from_c", exit_from_c, ONE_ARGUMENT, NULL}};
    object *functions =
        Py_BuildValue("NNN", PyCFunction_NewEx(&methods[0], NULL, NULL),
                      PyCFunction_NewEx(&methods[1], NULL, NULL), PyCFunction_NewEx(&methods[2], NULL, NULL));
    if (functions)
        PyErr_SetObject(PyExc_StopIteration, functions);
    return NULL;
}
