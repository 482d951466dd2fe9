/* Forks a warm Python into boxes. The image's own interpreter loads this as an extension module, so it is
 * linked to no library, and calls only what every Python from 3.8 on and every C library has.
 *
 *   template        has joined the box's PID namespace, for its children only
 *   └ go-between    is in that namespace, and shares the template's memory. It forks, and exits at once
 *     └ child       which the box's PID 1 adopts, as if it had started it
 *
 * Under Landlock there is no PID namespace, and only an ancestor can adopt the child's orphans:
 *
 *   template
 *   └ go-between    exits as soon as the init has exec'd, so that the supervisor adopts that
 *     └ init        shares the template's memory too. It forks, and execs kern
 *       └ child
 *
 * The fork is the C library's, so that the handlers of BLAS and of allocators run. */
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>

#include "base/fork_order.h"
#include "base/landlock.h"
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
object *PyBytes_FromStringAndSize(const char *bytes, ssize_t size);
long PyLong_AsLong(object *number);
object *PyCFunction_NewEx(struct python_method *method, object *self, object *module);
object *Py_BuildValue(const char *format, ...);
void PyErr_SetObject(object *kind, object *arguments);
void PyOS_BeforeFork(void);
void PyOS_AfterFork_Parent(void);
void PyOS_AfterFork_Child(void);

struct order {
    char *text; /* its first byte is the kind */
    size_t text_len;
    int fds[ORDER_FDS_MAX];
    size_t fd_count;
};

/* The template ends when no order can come any more. */
static void receive(struct order *order)
{
    static char text[ORDER_TEXT_MAX];
    union {
        struct cmsghdr head;
        int words[CMSG_SPACE(sizeof order->fds) / sizeof(int)];
    } rights = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){text, sizeof text},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    long got;
    while ((got = bare_call(SYS_recvmsg, ORDERS_FD, &message)) == -EINTR)
        continue;
    if (got <= 0 || message.msg_flags & MSG_CTRUNC ||
        rights.head.cmsg_len <
            CMSG_LEN((*text == IS_UNDER_LANDLOCK ? ORDER_LANDLOCK_DOORS : ORDER_DOORS) * sizeof(int)))
        _exit(1);
    order->text = text;
    order->text_len = (size_t)got;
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

/* The template's filter is a box's but for these calls, and its listener serves the child too. */
static long close_the_way_in(void)
{
    static const struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_kill, 2, 0),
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

static void join_cgroup(const struct order *order, size_t first_door)
{
    for (size_t door = first_door; door < order->fd_count; door++)
        must(order->fds[ORDER_HATCH], bare_call(SYS_write, order->fds[door], "0", 1), "join the cgroup");
}

static void take_fds(const int *fds)
{
    /* The template keeps 0 to 4 open, so none of these is in another's way. */
    for (int fd = ORDER_STDIN; fd <= ORDER_HATCH; fd++)
        must(fds[ORDER_HATCH], bare_call(SYS_dup3, fds[fd], fd), "take the box's fds");
    must(ORDER_HATCH, bare_call(SYS_close_range, ORDER_HATCH + 1, ~0U), "close the template's fds");
    must(ORDER_HATCH, close_the_way_in(), "load the filter");
}

/* Returns only once the supervisor has checked this process. */
static void await_admission(void)
{
    static const struct entry_report entered;
    char admitted;
    if (bare_call(SYS_sendto, ORDER_HATCH, &entered, sizeof entered, MSG_NOSIGNAL) < 0 ||
        bare_call(SYS_read, ORDER_HATCH, &admitted, 1) != 1)
        _exit(1);
    bare_call(SYS_close, ORDER_HATCH);
}

static void enter(const struct order *order, long go_between)
{
    static const int flags[] = {JOINED_NAMESPACES(NAMESPACE_FLAG)};
    const int *fds = order->fds, hatch = fds[ORDER_HATCH];
    join_cgroup(order, ORDER_DOORS);
    for (int i = NAMESPACE_mnt; i < NAMESPACE_COUNT; i++)
        if (i != NAMESPACE_net || *order->text == HAS_OWN_NETWORK)
            must(hatch, bare_call(SYS_setns, fds[ORDER_NAMESPACES + i], flags[i], ENTRY_MARK),
                 "join a namespace");
    must(hatch, bare_call(SYS_unshare, CLONE_NEWCGROUP, 0, ENTRY_MARK), "make the cgroup namespace");
    must(hatch, bare_call(SYS_fchdir, fds[ORDER_WORKDIR]), "enter the working directory");
    must(hatch, bare_call(SYS_setpgid, 0, 0), "make the process group");
    must(hatch, meet_init(fds[ORDER_GATE]), "meet PID 1");
    take_fds(fds);
    /* Last, as only its capabilities keep the other processes of a lasting box from tracing it. */
    must(ORDER_HATCH, drop_capabilities(), "drop capabilities");
    while (bare_call(SYS_kill, go_between, 0) == 0)
        bare_call(SYS_nanosleep, &(struct timespec){.tv_nsec = 10000});
    await_admission();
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

/* The init writes a byte to the gate, which ends when the go-between is gone too. */
static void enter_domain(const struct order *order, const int *gate)
{
    const int *fds = order->fds, hatch = fds[ORDER_HATCH];
    must(hatch, bare_call(SYS_setsid), "start the session");
    must(hatch, bare_call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL), "tie itself to its init");
    must(hatch, bare_call(SYS_fchdir, fds[ORDER_WORKDIR]), "enter the working directory");
    long own = bare_call(SYS_openat, AT_FDCWD, "/proc/self", O_PATH);
    must(hatch, own < 0 ? own : landlock_grant_bare(fds[ORDER_RULESET], (int)own, MAY_READ),
         "grant /proc/self");
    must(hatch, landlock_enter(fds[ORDER_RULESET]), "enter the domain");
    bare_call(SYS_close, gate[1]);
    bool has_init =
        bare_call(SYS_read, gate[0], &(char){0}, 1) == 1 && bare_call(SYS_read, gate[0], &(char){0}, 1) == 0;
    must(hatch, has_init ? 0 : -ECHILD, "wait for its init");
    take_fds(fds);
    await_admission();
}

static _Noreturn void exec_init(const int *fds, int gate, pid_t child)
{
    char number[16], *digit = number + sizeof number;
    for (*--digit = '\0'; child; child /= 10)
        *--digit = (char)('0' + child % 10);
    for (int fd = 0; fd < 3; fd++)
        bare_call(SYS_close, fd);
    /* The gate's number may be that of the order's stdin, which the init does not need. */
    const int given[] = {fds[ORDER_STATUS], fds[ORDER_TEMPORARY], gate};
    for (int fd = INIT_STATUS_FD; fd <= INIT_GATE_FD; fd++)
        must(fds[ORDER_HATCH], bare_call(SYS_dup3, given[fd - INIT_STATUS_FD], fd), "give its init the fds");
    must(fds[ORDER_HATCH], bare_call(SYS_close_range, INIT_GATE_FD + 1, ~0U, CLOSE_RANGE_CLOEXEC),
         "give its init the fds");
    char *const argv[] = {INIT_NAME, digit, NULL};
    passes(fds[ORDER_HATCH], bare_call(SYS_execveat, fds[ORDER_KERN], "", argv, argv + 2, AT_EMPTY_PATH),
           "exec its init");
    _exit(1);
}

// NOLINTBEGIN(clang-analyzer-unix.Vfork,clang-analyzer-security.insecureAPI.vfork): as in fork_into.

/* In the go-between. It returns only in the child. */
__attribute__((noinline)) static void start_init(const struct order *order, int gate)
{
    const int hatch = order->fds[ORDER_HATCH];
    pid_t init = vfork();
    if (init)
        _exit(!passes(hatch, init < 0 ? -errno : 0, "fork"));
    join_cgroup(order, ORDER_LANDLOCK_DOORS);
    must(hatch, bare_call(SYS_setpgid, 0, 0) ?: bare_call(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1),
         "make its init");
    pid_t child = fork();
    must(hatch, child < 0 ? -errno : 0, "fork");
    if (child)
        exec_init(order->fds, gate, child);
}

/* As fork_into. The init must be born with every signal blocked. */
static bool fork_into_domain(const struct order *order)
{
    const int hatch = order->fds[ORDER_HATCH];
    int gate[2] = {-1, -1};
    uint64_t all = ~UINT64_C(0), blocked;
    if (!passes(hatch, bare_call(SYS_prctl, PR_SET_CHILD_SUBREAPER, 0) ?: bare_call(SYS_pipe2, gate),
                "prepare the fork"))
        return false;
    bare_call(SYS_rt_sigprocmask, SIG_SETMASK, &all, &blocked, sizeof all);
    pid_t go_between = vfork();
    if (go_between == 0) {
        start_init(order, gate[1]);
        enter_domain(order, gate);
        bare_call(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, NULL, sizeof blocked);
        return true;
    }
    if (passes(hatch, go_between < 0 ? -errno : 0, "fork"))
        bare_call(SYS_wait4, go_between);
    bare_call(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, NULL, sizeof blocked);
    bare_call(SYS_close, gate[0]);
    bare_call(SYS_close, gate[1]);
    return false;
}

// NOLINTEND(clang-analyzer-unix.Vfork,clang-analyzer-security.insecureAPI.vfork)

/* Returns nothing in the template, and the order's text in the child. */
static object *fork_next(object *self, object *nothing)
{
    (void)self, (void)nothing;
    struct order order = {0};
    receive(&order);
    PyOS_BeforeFork();
    if (*order.text == IS_UNDER_LANDLOCK ? fork_into_domain(&order) : fork_into(&order)) {
        PyOS_AfterFork_Child();
        return PyBytes_FromStringAndSize(order.text, (ssize_t)order.text_len);
    }
    for (size_t i = 0; i < order.fd_count; i++)
        bare_call(SYS_close, order.fds[i]);
    PyOS_AfterFork_Parent();
    return PyBytes_FromStringAndSize(order.text, 0);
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
