#include "supervisor/admission.h"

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

uint64_t namespace_of(pid_t pid, const char *name)
{
    char path[64], link[64] = "";
    snprintf(path, sizeof path, "/proc/%d/ns/%s", pid, name);
    const char *number = readlink(path, link, sizeof link - 1) > 0 ? strchr(link, '[') : NULL;
    return number ? strtoull(number + 1, NULL, 10) : 0;
}

static int hear(int hatch)
{
    struct entry_report report = {0};
    if (recv(hatch, &report, sizeof report, MSG_DONTWAIT) != sizeof report)
        return fail("the template ended before its child was in the box");
    return report.cause ? fail("the template's child could not %.*s: %s", (int)sizeof report.step,
                               report.step, strerror(report.cause))
                        : 0;
}

static int64_t own_filter_count(void)
{
    static int64_t count = -1;
    char status[STATUS_MAX];
    if (count < 0 && proc_read(getpid(), "status", status, sizeof status) > 0)
        count = keyed_number(status, "Seccomp_filters:");
    return count;
}

/* Each of these returns what the child lacks, or NULL. */

static const char *check_status(const char *status)
{
    if (!strstr(status,
                "\nCapInh" NONE "CapPrm" NONE "CapEff" NONE "CapBnd" NONE "CapAmb" NONE "NoNewPrivs:\t1\n"))
        return "has not dropped its capabilities";
    /* The template's, and its own. */
    if (own_filter_count() < 0 || keyed_number(status, "Seccomp_filters:") < own_filter_count() + 2)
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
    char membership[STATUS_MAX] = "", ending[sizeof cgroup->name + 2];
    size_t found = 0;
    snprintf(ending, sizeof ending, "/%s\n", cgroup->name);
    if (cgroup->dir_count)
        proc_read(child, "cgroup", membership, sizeof membership);
    for (const char *at = membership; (at = strstr(at, ending)); at++)
        found++;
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

/* What a program would have inherited from PID 1. */
static int furnish(const struct run *run, pid_t child)
{
    char path[32];
    struct rlimit limit;
    struct ids own = {geteuid(), getegid()};
    snprintf(path, sizeof path, "/proc/%d", child);
    scoped_fd process = open(path, O_PATH | O_CLOEXEC);
    if (process < 0 || write_small(process, "uid_map", "%u %u 1", own.uid, own.uid) < 0 ||
        write_small(process, "gid_map", "%u %u 1", own.gid, own.gid) < 0)
        return fail("map the user of the template's child: %m");
    if (run->verdict->caps.holder[CAP_PIDS] == HELD_BY_RLIMIT &&
        (prlimit(run->box_pid, RLIMIT_NPROC, NULL, &limit) < 0 ||
         prlimit(child, RLIMIT_NPROC, &limit, NULL) < 0))
        return fail("limit the processes of the template's child: %m");
    return 0;
}

static pid_t only_child(pid_t init)
{
    pid_t child = proc_first_child(init);
    if (child)
        return proc_is_only_child(init, child) ? child : 0;
    scoped_procs box = procs_from(init);
    return box.count == 2 ? box.items[1].pid : 0;
}

int admission_judge(struct run *run)
{
    char status[STATUS_MAX];
    scoped_fd hatch = fd_take(&run->admission.hatch);
    if (hear(hatch) < 0)
        return -1;
    pid_t child = only_child(run->box_pid);
    const char *lack = !child || proc_read(child, "status", status, sizeof status) <= 0
                           ? "is not alone with the box's PID 1"
                           : check_status(status) ?: check_namespaces(&run->admission, child)
                                 ?: check_cgroup(&run->cgroup, child) ?: check_fds(child);
    if (lack)
        return fail("the template's child %s", lack);
    run->watchdog.inherited = keyed_number(status, "RssAnon:") * KIB;
    if (furnish(run, child) < 0)
        return -1;
    return send(hatch, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? fail("admit the template's child: %m") : 0;
}
