#include "base/procs.h"

#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/units.h"

ssize_t proc_read(pid_t pid, const char *name, char *into, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return read_small(AT_FDCWD, path, into, size);
}

DIR *proc_list(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return dir_open(AT_FDCWD, path);
}

struct proc_stat {
    char state; /* 0 if it is gone */
    pid_t parent, group;
    bool has_execed, has_memory, ignores_children;
    int64_t born_ticks;
    int64_t faults, child_faults;
    int64_t own_ticks, child_ticks;
};

#define PF_FORKNOEXEC 0x40

static struct proc_stat read_stat(pid_t pid)
{
    enum {
        PARENT = 4,
        GROUP = 5,
        FLAGS = 9,
        FAULTS = 10,
        CHILD_FAULTS = 11,
        OWN_TIMES = 14,
        CHILD_TIMES = 16,
        BORN = 22,
        SIZE = 23,
        IGNORED_SIGNALS = 33
    }; /* as numbered in proc(5) */
    struct proc_stat stat = {0};
    char text[1024];
    char *at = proc_read(pid, "stat", text, sizeof text) > 0 ? strrchr(text, ')') : NULL;
    if (!at || strlen(at) < 3)
        return stat;
    stat.state = at[2];
    at += 3;
    int64_t fields[IGNORED_SIGNALS + 1];
    for (int field = PARENT; field <= IGNORED_SIGNALS; field++)
        fields[field] = strtoll(at, &at, 10);
    stat.parent = (pid_t)fields[PARENT];
    stat.group = (pid_t)fields[GROUP];
    stat.has_execed = !(fields[FLAGS] & PF_FORKNOEXEC);
    stat.ignores_children = fields[IGNORED_SIGNALS] >> (SIGCHLD - 1) & 1;
    stat.has_memory = fields[SIZE];
    stat.born_ticks = fields[BORN];
    stat.faults = fields[FAULTS];
    stat.child_faults = fields[CHILD_FAULTS];
    stat.own_ticks = fields[OWN_TIMES] + fields[OWN_TIMES + 1];
    stat.child_ticks = fields[CHILD_TIMES] + fields[CHILD_TIMES + 1];
    return stat;
}

static void add(struct procs *procs, pid_t pid)
{
    struct proc *proc = array_push(procs->items, procs->count);
    *proc = (struct proc){pid, pid, 0};
}

static void add_listed_children(struct procs *procs, int tasks, const char *thread)
{
    scoped_str path = xasprintf("%s/children", thread);
    scoped_buf list = {0};
    if (read_file(tasks, path, &list, 64 * MIB) < 0)
        return;
    long pid;
    for (char *at = list.data; (pid = strtol(at, &at, 10)) > 0;)
        add(procs, (pid_t)pid);
}

/* For a kernel built without the "children" files: every process, with its parent in `thread`. */
static struct procs census(void)
{
    struct procs all = {0};
    scoped_dir listing = dir_open(AT_FDCWD, "/proc");
    for (struct dirent *entry; (entry = dir_next(listing));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0) {
            add(&all, pid);
            all.items[all.count - 1].thread = read_stat(pid).parent;
        }
    }
    return all;
}

static bool has_children_files(void)
{
    static int has = -1;
    if (has < 0)
        has = access("/proc/thread-self/children", R_OK) == 0;
    return has;
}

struct procs procs_from(pid_t top)
{
    scoped_procs all = has_children_files() ? (struct procs){0} : census();
    struct procs procs = {0};
    add(&procs, top);
    for (size_t i = 0; i < procs.count; i++) {
        scoped_dir tasks = proc_list(procs.items[i].pid, "task");
        for (struct dirent *entry; (entry = dir_next(tasks));) {
            procs.items[i].threads++;
            procs.items[i].thread = (pid_t)strtol(entry->d_name, NULL, 10);
            if (has_children_files())
                add_listed_children(&procs, dirfd(tasks), entry->d_name);
        }
        for (size_t other = 0; other < all.count; other++)
            if (all.items[other].thread == procs.items[i].pid)
                add(&procs, all.items[other].pid);
    }
    return procs;
}

uint64_t namespace_of(pid_t pid, const char *name)
{
    char path[64], link[64] = "";
    snprintf(path, sizeof path, "/proc/%d/ns/%s", pid, name);
    const char *number = readlink(path, link, sizeof link - 1) > 0 ? strchr(link, '[') : NULL;
    return number ? strtoull(number + 1, NULL, 10) : 0;
}

struct procs procs_of(struct family family)
{
    if (!family.is_call)
        return procs_from(family.top);
    scoped_procs box = family.top && family.mark ? procs_from(family.top) : (struct procs){0};
    struct procs own = {0};
    add(&own, 0);
    /* Until its exec, the program lets nobody see its namespaces. */
    for (size_t i = 1; i < box.count; i++)
        if (box.items[i].pid == family.program)
            *array_push(own.items, own.count) = box.items[i];
    for (size_t i = 1; i < box.count; i++)
        if (box.items[i].pid != family.program && namespace_of(box.items[i].thread, "cgroup") == family.mark)
            *array_push(own.items, own.count) = box.items[i];
    return own;
}

size_t proc_depth(pid_t pid)
{
    scoped_buf status = {0};
    scoped_str path = xasprintf("/proc/%d/status", pid);
    const char *line =
        read_file(AT_FDCWD, path, &status, 1 << 20) < 0 ? NULL : strstr(status.data, "\nNSpid:");
    size_t depth = 0;
    while (line && *++line && *line != '\n')
        depth += *line == '\t';
    return depth;
}

pid_t pidfd_pid(int pidfd)
{
    char path[48], text[512];
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", pidfd);
    int64_t pid = read_small(AT_FDCWD, path, text, sizeof text) > 0 ? keyed_number(text, "Pid:") : 0;
    return (pid_t)MAX(0, pid);
}

void procs_free(struct procs *procs)
{
    free(procs->items);
    *procs = (struct procs){0};
}

int64_t proc_own_cpu(pid_t pid)
{
    clockid_t clock;
    struct timespec time;
    return !pid || clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &time) < 0 ? 0
                                                                                       : from_timespec(time);
}

static int64_t from_ticks(int64_t ticks)
{
    return ticks * (SECOND / sysconf(_SC_CLK_TCK));
}

static int64_t cpu_of(pid_t pid, const struct proc_stat *stat)
{
    return (proc_own_cpu(pid) ?: from_ticks(stat->own_ticks)) + from_ticks(stat->child_ticks);
}

int64_t procs_cpu(const struct procs *procs)
{
    int64_t total = 0;
    for (size_t i = 0; i < procs->count; i++) {
        struct proc_stat stat = read_stat(procs->items[i].pid);
        total += cpu_of(procs->items[i].pid, &stat);
    }
    return total;
}

int64_t proc_usage(pid_t pid, struct process_usage *usage)
{
    char text[8192];
    struct proc_stat stat = read_stat(pid);
    usage->page_faults = stat.faults;
    proc_read(pid, "status", text, sizeof text);
    usage->largest_resident = MAX(0, keyed_number(text, "VmHWM:")) * KIB;
    return stat.child_faults;
}

void usage_add(struct process_usage *sum, const struct rusage *more)
{
    sum->cpu += (more->ru_utime.tv_sec + more->ru_stime.tv_sec) * SECOND +
                (more->ru_utime.tv_usec + more->ru_stime.tv_usec) * 1000;
    sum->largest_resident = MAX(sum->largest_resident, more->ru_maxrss * KIB);
    sum->page_faults += more->ru_minflt;
    sum->bytes_written += more->ru_oublock * 512;
}

void usage_add_io(struct process_usage *sum, const char *io)
{
    sum->bytes_passed += MAX(0, keyed_number(io, "wchar:") + keyed_number(io, "syscw:") * 4 * KIB);
}

struct count_flaws procs_add_writes(const struct procs *procs, struct process_usage *sum)
{
    struct count_flaws flaws = {0};
    for (size_t i = 1; i < procs->count; i++) {
        char io[512];
        pid_t pid = procs->items[i].pid;
        bool is_readable = proc_read(pid, "io", io, sizeof io) > 0;
        struct proc_stat stat = read_stat(pid);
        /* Until its exec, a box's program is as closed as PID 1. One that is ending is closed, and has no
         * memory. */
        if (!is_readable && ((i == 1 && !stat.has_execed) || !stat.has_memory))
            flaws.is_in_flux = true;
        else
            flaws.is_hidden |= !is_readable || stat.ignores_children;
        flaws.is_running |= stat.state == 'R';
        sum->cpu += cpu_of(pid, &stat);
        sum->page_faults += stat.faults + stat.child_faults;
        sum->bytes_written += MAX(0, keyed_number(io, "write_bytes:"));
        usage_add_io(sum, io);
    }
    return flaws;
}

/* Adds up `measure` over their threads. It gets the text of that file of each. */
static int64_t sum_over_threads(const struct procs *procs, const char *file, int64_t (*measure)(const char *))
{
    int64_t total = 0;
    for (size_t i = 0; i < procs->count; i++) {
        scoped_dir tasks = proc_list(procs->items[i].pid, "task");
        for (struct dirent *entry; (entry = dir_next(tasks));) {
            char text[512];
            scoped_str path = xasprintf("%s/%s", entry->d_name, file);
            if (read_small(dirfd(tasks), path, text, sizeof text) > 0)
                total += measure(text);
        }
    }
    return total;
}

static int64_t time_queued(const char *schedstat)
{
    return strtoll(strchrnul(schedstat, ' '), NULL, 10);
}

int64_t procs_time_queued(const struct procs *procs)
{
    return sum_over_threads(procs, "schedstat", time_queued);
}

static int64_t is_busy(const char *stat)
{
    const char *after_name = strrchr(stat, ')');
    return after_name && (str_after(after_name, ") R") || str_after(after_name, ") D"));
}

bool procs_are_busy(const struct procs *procs)
{
    return sum_over_threads(procs, "stat", is_busy);
}

/* Each is 0 if there is none. */
static void first_two_children(pid_t parent, pid_t children[2])
{
    char name[48], list[32], *rest = list;
    snprintf(name, sizeof name, "task/%d/children", parent);
    proc_read(parent, name, list, sizeof list);
    for (int i = 0; i < 2; i++)
        children[i] = (pid_t)strtol(rest, &rest, 10);
}

pid_t proc_first_child(pid_t parent)
{
    pid_t children[2];
    first_two_children(parent, children);
    return children[0];
}

bool proc_is_only_child(pid_t parent, pid_t child)
{
    pid_t children[2];
    first_two_children(parent, children);
    return children[0] == child && !children[1];
}

struct proc_origin proc_origin(pid_t pid)
{
    struct proc_stat stat = read_stat(pid);
    return (struct proc_origin){stat.parent, stat.group, from_ticks(stat.born_ticks)};
}

int64_t added_filters_in(const char *status)
{
    static int64_t own = -1;
    char text[8192];
    if (own < 0 && proc_read(getpid(), "status", text, sizeof text) > 0)
        own = keyed_number(text, "Seccomp_filters:");
    return own < 0 ? -1 : keyed_number(status, "Seccomp_filters:") - own;
}

int64_t proc_added_filters(pid_t pid)
{
    char status[8192];
    return proc_read(pid, "status", status, sizeof status) > 0 ? added_filters_in(status) : -1;
}

bool proc_is_below(pid_t pid, pid_t top)
{
    enum {
        TRIES = 8
    };
    /* A parent that ends during the walk leaves it with no way on, but by then its children have a new one.
     */
    for (int tries = 0; tries < TRIES; tries++) {
        struct proc_stat stat = read_stat(pid);
        if (!stat.state)
            return false;
        while (stat.parent > 0 && stat.parent != top)
            stat = read_stat(stat.parent);
        if (stat.state)
            return top && stat.parent == top;
    }
    return false;
}

/* A fork copies no mapped page of a file, so the figures of its child differ from the start. kcmp would be
 * exact, but kernels can lack it, and containers refuse it. */
bool proc_borrows_memory(pid_t pid)
{
    char own[128], parents[128];
    struct proc_stat stat = read_stat(pid);
    return !stat.has_execed && proc_read(pid, "statm", own, sizeof own) > 0 &&
           proc_read(stat.parent, "statm", parents, sizeof parents) > 0 && str_is(own, parents);
}

int64_t procs_tasks(const struct procs *procs)
{
    int64_t tasks = 0;
    for (size_t i = 1; i < procs->count; i++)
        tasks += procs->items[i].threads;
    return tasks;
}

static int64_t is_pipe_write(const char *wchan)
{
    return strstr(wchan, "pipe_write") != NULL;
}

/* A stop would cut its write short, and Python's unbuffered streams then drop the rest. */
static bool waits_on_full_pipe(struct proc *proc)
{
    return sum_over_threads(&(struct procs){proc, 1}, "wchan", is_pipe_write);
}

/* Parents stop first and go on last, so that no shell in the box finds its job stopped. */
struct procs procs_pause(struct family family)
{
    scoped_procs procs = procs_of(family);
    struct procs paused = {0};
    for (size_t i = 1; i < procs.count; i++)
        if (read_stat(procs.items[i].pid).state != 'T' && !waits_on_full_pipe(&procs.items[i]) &&
            kill(procs.items[i].pid, SIGSTOP) == 0)
            add(&paused, procs.items[i].pid);
    return paused;
}

void procs_resume(struct procs *paused)
{
    for (size_t i = paused->count; i-- > 0;)
        kill(paused->items[i].pid, SIGCONT);
    procs_free(paused);
}

bool procs_have(const struct procs *procs, pid_t pid)
{
    each_item (proc, procs)
        if (proc->pid == pid)
            return true;
    return false;
}

size_t procs_kill(struct procs (*find)(const void *context), const void *context)
{
    enum {
        ROUNDS_MAX = 100
    };
    scoped_procs stopped = {0};
    size_t before;
    int rounds = 0;
    do {
        scoped_procs found = find(context);
        before = stopped.count;
        for (size_t i = 1; i < found.count; i++)
            if (!procs_have(&stopped, found.items[i].pid) && kill(found.items[i].pid, SIGSTOP) == 0)
                add(&stopped, found.items[i].pid);
    } while (stopped.count > before && ++rounds < ROUNDS_MAX);
    each_item (proc, &stopped)
        kill(proc->pid, SIGKILL);
    return stopped.count;
}

void proc_kill_child(pid_t child)
{
    pid_t group = getpgid(child);
    if (group > 1 && group != getpgid(0))
        bare_kill(-group, SIGKILL);
    bare_kill(child, SIGKILL);
}

struct procs procs_own_children(void)
{
    struct procs children = {0};
    if (has_children_files()) {
        add_listed_children(&children, AT_FDCWD, "/proc/thread-self");
        return children;
    }
    scoped_procs all = census();
    each_item (proc, &all)
        if (proc->thread == getpid())
            add(&children, proc->pid);
    return children;
}

struct host_load host_load(void)
{
    char text[96]; /* it ends in "RUNNABLE/TASKS NEWEST_PID" */
    char *slash = read_small(AT_FDCWD, "/proc/loadavg", text, sizeof text) > 0 ? strchr(text, '/') : NULL;
    char *rest = slash ? memrchr(text, ' ', (size_t)(slash - text)) : NULL;
    if (!rest)
        return (struct host_load){0};
    struct host_load load = {.runnable = strtol(rest, NULL, 10)};
    load.tasks = strtol(slash + 1, &rest, 10);
    load.newest_pid = strtol(rest, NULL, 10);
    return load;
}
