/* The processes below one, as /proc shows them at one moment. */
#pragma once

#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/status.h"

struct proc {
    pid_t pid;
    pid_t thread; /* one that lives, as a leader that has exited shows no memory */
    int threads;
};

/* Parents come before their children. The first is the process asked about. */
struct procs {
    struct proc *items;
    size_t count;
};

struct procs procs_from(pid_t top);

/* The processes of one run: all below `top` or, in a lasting box, only those of one call. Each call has a
 * cgroup namespace of its own, which its processes inherit and cannot leave, whoever adopts them. */
struct family {
    pid_t top;
    bool is_call;
    pid_t program; /* a call's, or 0 */
    uint64_t mark; /* the inode of that namespace, or 0 */
};
/* For a call, the first has the pid 0, and any program comes next. */
struct procs procs_of(struct family family);
/* The inode of one of a process's namespaces, or 0. */
uint64_t namespace_of(pid_t pid, const char *name);
/* How many PID namespaces a process has a pid in, as this /proc shows it; 0 if it is gone. */
size_t proc_depth(pid_t pid);
void procs_free(struct procs *procs);
#define scoped_procs __attribute__((cleanup(procs_free))) struct procs

/* CPU time of them all, with that of the children they have waited for. */
int64_t procs_cpu(const struct procs *procs);
/* Of that process alone, exactly; 0 once it is gone. */
int64_t proc_own_cpu(pid_t pid);
/* Fills in its own peak and faults. Returns the faults of the children that it has waited for, whose peak
 * only it can ask for. */
int64_t proc_usage(pid_t pid, struct process_usage *usage);
struct rusage;
/* Adds what a wait has given. It keeps to the rules of bare.h. */
void usage_add(struct process_usage *sum, const struct rusage *more);
/* Adds what the text of /proc/PID/io says, but for `bytes_written`. It keeps to the rules of bare.h. */
void usage_add_io(struct process_usage *sum, const char *io);
struct count_flaws {
    bool is_running; /* one is on a core, or waits for one, and its CPU time moves only at a tick */
    bool is_in_flux; /* one is starting or ending, and its figures will show later */
    bool is_hidden;  /* one's cannot be read, or it has the kernel reap its children, and drop theirs */
};
/* Adds the CPU time, faults and writes of all but the first, with those of the children they have waited for.
 */
struct count_flaws procs_add_writes(const struct procs *procs, struct process_usage *sum);
/* How long their threads have been ready to run with no core to run on. */
int64_t procs_time_queued(const struct procs *procs);
/* Whether any of their threads runs, or waits for a core or the disk. */
bool procs_are_busy(const struct procs *procs);
/* For these two, `parent` has one thread. Where the kernel does not list children, they give 0 and false. */
pid_t proc_first_child(pid_t parent);
bool proc_is_only_child(pid_t parent, pid_t child);
/* Of a process or a thread; all 0 once it is gone. */
struct proc_origin {
    pid_t parent, group;
    int64_t born; /* on the clock of CLOCK_BOOTTIME, rounded down to a tick */
};
struct proc_origin proc_origin(pid_t pid);
/* How many more seccomp filters it has than this process; below 0 if that cannot be told. */
int64_t proc_added_filters(pid_t pid);
/* The same, from the text of its status file. */
int64_t added_filters_in(const char *status);
/* Whether a process or a thread descends from `top`. */
bool proc_is_below(pid_t pid, pid_t top);
/* Whether it runs in its parent's memory, as the child of a vfork does until its exec. */
bool proc_borrows_memory(pid_t pid);
/* Threads of all but the first. */
int64_t procs_tasks(const struct procs *procs);

/* Stops all but the first and those that wait to write to a pipe, and returns them for procs_resume. */
struct procs procs_pause(struct family family);
void procs_resume(struct procs *paused);
bool procs_have(const struct procs *procs, pid_t pid);
/* Kills what `find` returns from its second on. It stops them first, so that none gets away by a fork.
 * Returns how many there were. */
size_t procs_kill(struct procs (*find)(const void *context), const void *context);

/* Kills a child of this process with its whole group, unless that is this process's own. No fork gets away
 * from that. The child's own children come to this process next, if it is a subreaper. */
void proc_kill_child(pid_t child);
/* The children of this process, which has one thread. */
struct procs procs_own_children(void);

/* Of the whole machine; all 0 if it cannot be read. */
struct host_load {
    long runnable, tasks, newest_pid;
};
struct host_load host_load(void);

/* Reads /proc/PID/NAME as read_small does. */
ssize_t proc_read(pid_t pid, const char *name, char *into, size_t size);
DIR *proc_list(pid_t pid, const char *name);

static inline int pidfd_of(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

/* The pid that it stands for, or 0 once that process is reaped. */
pid_t pidfd_pid(int pidfd);

static inline int pidfd_signal(int pidfd, int signal)
{
    return (int)syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}
