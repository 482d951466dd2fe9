/* The state that the supervisor's loop (supervise.c) shares with its reading of the evidence (evidence.c). */
#pragma once

#include "box/diskwatch.h"
#include "box/supervise.h"
#include "box/watchdog.h"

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
    bool forks_refused;

    struct watchdog watchdog;
    struct diskwatch disk;
};

void evidence_from_report(struct supervisor *run, struct report *report);
void evidence_from_listener(struct supervisor *run);
/* Takes the samples that are due. */
void evidence_from_samples(struct supervisor *run);
/* Once every process is gone. */
void evidence_conclude(struct supervisor *run);
