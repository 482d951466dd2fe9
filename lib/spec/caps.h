/* The caps of a run, and what holds each. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum cap {
    CAP_MEMORY,
    CAP_PIDS,
    CAP_CPU,
    CAP_DISK,
    CAP_COUNT
};
enum holder {
    HELD_BY_NONE,
    HELD_BY_WATCHDOG,
    HELD_BY_RLIMIT,
    HELD_BY_CGROUP1,
    HELD_BY_CGROUP2,
    HOLDER_COUNT
};

struct caps {
    int64_t limit[CAP_COUNT]; /* bytes, tasks, thousandths of a core, bytes; 0 is no cap */
    enum holder holder[CAP_COUNT];
};

/* Each is 0 for none. */
struct time_limits {
    int64_t wall, cpu;
};

const char *cap_name(enum cap cap);
const char *holder_name(enum holder holder);

static inline bool caps_watched(const struct caps *caps, enum cap cap)
{
    return caps->holder[cap] == HELD_BY_WATCHDOG;
}

/* A program can use up such a cap faster than its volumes are walked, so it waits until they are measured. */
static inline bool disk_cap_is_small(int64_t limit)
{
    return limit && limit < 1 << 30;
}

/* Sets RLIMIT_NPROC of a process, or with 0 of this one, to hold the PID cap. Sets errno. */
int caps_limit_processes(const struct caps *caps, pid_t pid);

/* Tells the supervisor. `cgroup` is the directory that holds the cap, or -1. */
int caps_report(const struct caps *caps, enum cap cap, int cgroup);
/* The files to which a process writes "0" to move into a box's cgroup. */
struct cgroup_doors {
    int fds[CAP_COUNT];
    size_t count;
};
/* For a PID 1 that its supervisor has forked. It is told what holds each cap. Unless it was born in the
 * cgroup it stays outside, and gets the doors for its program. */
int caps_await(struct caps *caps, struct cgroup_doors *doors);
/* Another program may stand between kern-cgroup and kern-ns, which sizes tmpfs and thread pools by the caps.
 * So they go by the environment there. */
int caps_export(const struct caps *caps);
struct caps caps_import(void);
