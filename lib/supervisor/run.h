/* One run, as its supervisor sees it: a box or a chain of stages, its deadline and caps, and the evidence of
 * how it ends. Nothing here waits, so one process can hold any number of them. */
#pragma once

#include <poll.h>

#include "broker/broker.h"
#include "cgroup/cgroup.h"
#include "spec/spec.h"
#include "spec/verdict.h"
#include "supervisor/admission.h"
#include "supervisor/call.h"
#include "supervisor/control.h"
#include "supervisor/diskwatch.h"
#include "supervisor/watchdog.h"

/* How long killed processes get to go. One stuck in the kernel, on a dead network mount, may never. */
#define RUN_PATIENCE (15 * SECOND)
#define RUN_STUCK_NOTE "a process is stuck in the kernel and did not end when it was killed"

/* How much of a run was spent waiting for a core is counted from a look early on. */
struct queue_watch {
    int64_t due; /* of that look, or NEVER */
    int64_t since, cpu_before, queued_before;
};

struct run {
    struct verdict *verdict;
    int64_t timeout, started;
    int64_t excused;              /* of the time since then, as kern or its caller held the program up */
    int64_t cpu_timeout, cpu_due; /* 0 for none; when it could first be used up, or NEVER */
    int64_t usual_cpu_timeout;    /* for a request that names none */
    int64_t deadline;             /* or the end of the grace that a signal gives */
    bool stopping;                /* everything in it is being killed */
    bool was_killed;

    pid_t child;
    int child_status;  /* -1 while it runs */
    bool child_is_box; /* it is the box's PID 1, and any cgroup is of this process's making; otherwise a chain
                        */
    bool init_is_in_cgroup;
    pid_t builder;   /* an earlier child that has been killed, and is yet to be reaped; see admission.c */
    int status;      /* the socket for reports; -1 once none can come */
    int status_peer; /* a chain's end of it */
    pid_t keeper;    /* the process that removes the cgroup if this one is killed; -1 once it has ended */
    pid_t box_pid;
    int box, listener; /* a pidfd of PID 1, and the seccomp listener; each -1 until it is there */
    int root;          /* a mount namespace for other boxes to copy, until somebody takes it */

    int pid_namespace; /* a template's, in which its children's boxes are made */
    /* A template and the boxes of its children have one listener. This finds the run that a thread is in, if
     * any. */
    struct run *(*run_of_thread)(void *context, pid_t thread);
    void *context;
    struct admission admission;
    struct broker broker;

    struct process_usage usage;        /* of all that has been reaped */
    int program_status;                /* -1 until reported */
    struct process_usage usage_so_far; /* as PID 1 reported it, before it is reaped itself */
    bool is_empty; /* the child is the box, and nothing is left in it that could run code */
    struct {
        enum fault fault;
        int exit_code;
        struct error *error;
    } failure;
    int64_t uncollected_cpu;
    struct cgroup cgroup; /* a chain's is here only to be read, under control */
    struct cgroup_usage counted;
    int64_t forks_refused_before; /* by earlier requests */

    struct watchdog watchdog;
    struct disk_writer disk;
    struct diskwatch own_disk; /* unless it shares its sandbox's */
    int measuring;             /* to close once the volumes are measured, or -1 */
    int64_t measuring_since;
    int scratch; /* see REPORT_SCRATCH; or -1 */
    struct queue_watch queue;
    struct control control;

    struct lasting *lasting; /* if its box is such; otherwise NULL */
    struct call call;
};

static inline struct family run_family(const struct run *run)
{
    return run->call.lasting ? run->call.family : (struct family){.top = run->watchdog.top};
}

/* With a `control` fd there is no deadline until a request has one, and the verdicts on requests go to
 * `answers`. */
void run_init(struct run *run, struct verdict *verdict, struct time_limits limits, int control, int answers);
/* Straight after that, for a box whose disk cap is its sandbox's. */
void run_share_disk(struct run *run, struct diskwatch *watch);
/* Makes `status` and `status_peer`. */
int run_open_status(struct run *run);
/* Like fork, for a child that goes on with a chain of stages. */
pid_t run_fork_chain(struct run *run);
struct box_start {
    unsigned long namespaces; /* none under Landlock */
    bool require_kernel;
    enum box_kind kind;
    int within; /* the PID namespace to make it in, or 0 for this process's */
};
/* Like fork, for a box's PID 1, which must call caps_await. The verdict has the caps on entry, and then also
 * what holds each. */
pid_t run_fork_box(struct run *run, const struct cgroup_site *site, struct box_start how);
void run_set_deadline(struct run *run, int64_t started, int64_t timeout);
/* Puts off the deadline, unless that has been done for longer than the run itself may take. */
void run_excuse(struct run *run, int64_t span);

enum {
    RUN_STATUS,
    RUN_LISTENER,
    RUN_HATCH,
    RUN_OOM,
    RUN_CONTROL,
    RUN_BOX,
    RUN_FDS
};
/* Says what to poll, and returns when to look again even so. */
int64_t run_watch(const struct run *run, struct pollfd fds[RUN_FDS]);
/* Reaps a child with that pid or, with -1, all that have ended. Returns whether any is left. */
bool run_reap(struct run *run, pid_t pid);
/* After the poll, and after reaping: whatever a process reported before it ended is then in the queue. */
void run_advance(struct run *run, struct pollfd fds[RUN_FDS], bool has_reaped);
/* Kills the box, the first time that it is called. */
void run_kill_box(struct run *run);
/* Closes its fds and frees it, but for the verdict and the cgroup. */
void run_free(struct run *run);
