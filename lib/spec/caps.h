/* The caps of a run, and what holds each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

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

const char *cap_name(enum cap cap);
const char *holder_name(enum holder holder);

static inline bool caps_watched(const struct caps *caps, enum cap cap)
{
    return caps->holder[cap] == HELD_BY_WATCHDOG;
}

/* Tells the supervisor. `cgroup` is the directory that holds the cap, or -1. */
int caps_report(const struct caps *caps, enum cap cap, int cgroup);
/* For a PID 1 that its supervisor has forked. It is told what holds each cap, and is sent the files by which
 * it moves into its cgroup, unless it was born there. */
int caps_await(struct caps *caps);
/* Another program may stand between kern-cgroup and kern-ns, which sizes tmpfs and thread pools by the caps.
 * So they go by the environment there. */
int caps_export(const struct caps *caps);
struct caps caps_import(void);
