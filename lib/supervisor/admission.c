#include "supervisor/admission.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/id_map.h"
#include "base/units.h"
#include "supervisor/run.h"

#define NONE ":\t0000000000000000\n"

enum {
    STATUS_MAX = 8192
};

/* The kernel says who has sent it. */
static pid_t hear(int hatch)
{
    struct entry_report report = {0};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct ucred))];
    } control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&report, sizeof report},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    struct ucred sender;
    if (recvmsg(hatch, &message, MSG_DONTWAIT) != sizeof report ||
        control.header.cmsg_type != SCM_CREDENTIALS)
        return fail("the template ended before its child was in the box");
    memcpy(&sender, CMSG_DATA(&control.header), sizeof sender);
    return report.cause ? fail("the template's child could not %.*s: %s", (int)sizeof report.step,
                               report.step, strerror(report.cause))
                        : sender.pid;
}

/* Each of these returns what the child lacks, or NULL. */

static const char *check_status(const char *status, bool is_landlock)
{
    /* Outside a user namespace, only root can empty the bounding set. */
    if (!strstr(status, "\nCapInh" NONE "CapPrm" NONE "CapEff" NONE) ||
        !strstr(status, is_landlock ? "\nCapAmb" NONE "NoNewPrivs:\t1\n"
                                    : "\nCapBnd" NONE "CapAmb" NONE "NoNewPrivs:\t1\n"))
        return "has not dropped its capabilities";
    /* The template's one or two, and its own. */
    if (added_filters_in(status) < 2 + is_landlock)
        return "lacks a filter";
    return keyed_number(status, "Threads:") != 1 ? "has threads" : NULL;
}

static const char *check_namespaces(const struct admission *admission, pid_t child)
{
    static const char *const names[] = {JOINED_NAMESPACES(NAMESPACE_NAME)};
    for (int i = 0; i < NAMESPACE_COUNT; i++)
        if (namespace_of(child, names[i]) != admission->namespaces[i])
            return "is outside one of the box's namespaces";
    uint64_t cgroup = namespace_of(child, "cgroup");
    return !cgroup || cgroup == admission->templates_cgroup_namespace ? "has no cgroup namespace of its own"
                                                                      : NULL;
}

static const char *check_cgroup(const struct cgroup *cgroup, pid_t child)
{
    char membership[STATUS_MAX] = "";
    size_t found = 0, len = strlen(cgroup->name);
    if (cgroup->dir_count)
        proc_read(child, "cgroup", membership, sizeof membership);
    for (const char *at = membership; (at = strchr(at, '/')); at++)
        found += str_after(at + 1, cgroup->name) && (at[1 + len] == '\n' || at[1 + len] == '/');
    return found != cgroup->dir_count ? "is outside the box's cgroup" : NULL;
}

static const char *check_fds(pid_t child)
{
    int count = 0;
    scoped_dir fds = proc_list(child, "fd");
    while (dir_next(fds))
        count++;
    return count != ORDER_HATCH + 1 ? "holds fds of the template's" : NULL;
}

/* What a program would have inherited from PID 1. A lasting box has its id maps already. */
static int furnish(const struct run *run, pid_t child)
{
    char path[32];
    struct ids own = {geteuid(), getegid()};
    const struct caps *caps = &run->verdict->caps;
    snprintf(path, sizeof path, "/proc/%d", child);
    bool needs_maps = !run->call.lasting && !run->broker.is_landlock;
    scoped_fd process = needs_maps ? open(path, O_PATH | O_CLOEXEC) : -1;
    if (needs_maps && (process < 0 || write_small(process, "uid_map", "%u %u 1", own.uid, own.uid) < 0 ||
                       write_small(process, "gid_map", "%u %u 1", own.gid, own.gid) < 0))
        return fail("map the user of the template's child: %m");
    if (caps->holder[CAP_PIDS] == HELD_BY_RLIMIT && caps_limit_processes(caps, child) < 0)
        return fail("limit the processes of the template's child: %m");
    return 0;
}

static bool is_alone(pid_t init, pid_t child)
{
    if (proc_first_child(init))
        return proc_is_only_child(init, child);
    scoped_procs box = procs_from(init);
    return box.count == 2 && box.items[1].pid == child;
}

static int name_call(struct run *run, pid_t child, const char *status)
{
    scoped_str path = xasprintf("/proc/%d/ns/cgroup", child);
    const char *pids = strstr(status, "\nNSpid:");
    const char *innermost = pids ? memrchr(pids, '\t', strcspn(pids + 1, "\n") + 1) : NULL;
    int namespace = innermost ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (namespace < 0)
        return fail("look at the template's child: %m");
    call_take_program(run, child, (pid_t)strtol(innermost, NULL, 10), namespace);
    return 0;
}

/* Under Landlock only an ancestor can adopt the child's orphans, so the template has made an init along with
 * it. That takes over from the process that has built the box. */
static int take_new_init(struct run *run, pid_t init)
{
    int pidfd = proc_origin(init).parent == getpid() ? pidfd_of(init) : -1;
    if (pidfd < 0)
        return fail("the template's child has no init of its own");
    pidfd_signal(run->box, SIGKILL);
    close(run->box);
    run->box = pidfd;
    run->builder = run->child;
    run->child = run->watchdog.top = run->disk.top = run->box_pid = init;
    return 0;
}

static const char *check_place(const struct run *run, pid_t child)
{
    if (!run->broker.is_landlock)
        return check_namespaces(&run->admission, child);
    return getsid(child) == child ? NULL : "has no session of its own";
}

int admission_judge(struct run *run)
{
    char status[STATUS_MAX];
    const struct lasting *lasting = run->call.lasting;
    scoped_fd hatch = fd_take(&run->admission.hatch);
    pid_t child = hear(hatch);
    if (child < 0)
        return -1;
    bool is_there = proc_read(child, "status", status, sizeof status) > 0;
    if (is_there && run->broker.is_landlock && take_new_init(run, (pid_t)keyed_number(status, "PPid:")) < 0)
        return -1;
    bool is_adopted =
        is_there && (lasting ? keyed_number(status, "PPid:") == run->box_pid : is_alone(run->box_pid, child));
    const char *lack = !is_adopted ? "is not the one that the box's PID 1 has adopted"
                                   : check_status(status, run->broker.is_landlock) ?: check_place(run, child)
                                         ?: check_cgroup(lasting ? &lasting->box->cgroup : &run->cgroup, child)
                                         ?: check_fds(child);
    if (lack)
        return fail("the template's child %s", lack);
    run->watchdog.inherited = keyed_number(status, "RssAnon:") * KIB;
    if (furnish(run, child) < 0 || (lasting && name_call(run, child, status) < 0))
        return -1;
    return send(hatch, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? fail("admit the template's child: %m") : 0;
}
