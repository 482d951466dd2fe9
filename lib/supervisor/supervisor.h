/* The state that the supervisor's loop (supervise.c) shares with its reading of the evidence (evidence.c). */
#pragma once

#include "cgroup/cgroup.h"
#include "supervisor/control.h"
#include "supervisor/diskwatch.h"
#include "supervisor/supervise.h"
#include "supervisor/watchdog.h"

struct supervisor {
    struct verdict *verdict;
    int64_t timeout, started;
    int64_t deadline; /* or the end of the grace that a signal gives */
    bool stopping;    /* everything below is being killed */

    pid_t child;
    int child_status; /* -1 while it runs */
    pid_t keeper;     /* until it has removed its cgroup */
    pid_t box_pid;
    int box, listener; /* a pidfd of PID 1, and the seccomp listener; each -1 until reported */

    int mounts;          /* the box's namespace, until PID 1 is gone */
    struct rusage usage; /* of all that has been reaped */
    int program_status;  /* -1 until reported */
    struct {
        enum fault fault;
        int exit_code;
        char *message;
    } failure;
    int64_t uncollected_cpu, cgroup_cpu, cgroup_peak;
    int64_t forks_refused, forks_refused_before; /* the second: by earlier requests */
    struct cgroup cgroup; /* the keeper's, to read while the box runs; only under control */

    struct watchdog watchdog;
    struct diskwatch disk;
    struct control control;
};

void evidence_from_report(struct supervisor *run, struct report *report);
void evidence_from_listener(struct supervisor *run);
/* Takes the samples that are due. */
void evidence_from_samples(struct supervisor *run);
/* While the box still runs, with the program's own `usage`: what the end of the run would bring to light. */
void evidence_so_far(struct supervisor *run, const struct rusage *usage);
/* The peak, and what there is to note about the PID cap. */
void evidence_add_figures(const struct supervisor *run, struct verdict *verdict);
/* Once every process is gone. */
void evidence_conclude(struct supervisor *run);
