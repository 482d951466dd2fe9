/* A cgroup of a run's own, behind one interface for both versions. */
#pragma once

#include <sys/types.h>

#include "spec/caps.h"

enum {
    CGROUP_CAPS = CAP_CPU + 1
}; /* the caps that a cgroup can hold come first */

struct cgroup_dir {
    int parent, fd;
};

struct cgroup {
    const struct cgroup_driver *driver; /* NULL if none could be made */
    char name[48];
    struct cgroup_dir dirs[CGROUP_CAPS]; /* v2 has one, v1 one for each controller */
    size_t dir_count;
    int by_cap[CGROUP_CAPS]; /* the directory with that cap's files, or -1 */
    int oom_events;          /* readable when out_of_memory is worth asking; may be -1 */
    int64_t memory_limit;
};

struct cgroup_usage {
    int64_t peak, cpu, forks_refused; /* -1 if unknown */
};

/* Sets the holder of each cap that it takes on. With no driver afterwards, last_error() says why.
 * `own_tasks` are kern's, and do not count against the PID cap. Fails only if $KERN_CGROUP cannot be used. */
int cgroup_create(struct cgroup *cgroup, struct caps *caps, int own_tasks);
/* Like fork, with the child inside. */
pid_t cgroup_fork(struct cgroup *cgroup);
bool cgroup_out_of_memory(struct cgroup *cgroup);
struct cgroup_usage cgroup_usage(const struct cgroup *cgroup);
/* For a process that did not make it: adds the directory of one cap, which it takes over, for those two. */
void cgroup_observe(struct cgroup *cgroup, const struct caps *caps, enum cap cap, int dir);
/* Kills what is left in it, and removes it. */
int cgroup_remove(struct cgroup *cgroup);

/* Removes the cgroups beside this one whose keepers were killed. */
void cgroup_sweep_beside(const struct cgroup *cgroup);
/* The same wherever this process would make one. */
void cgroup_sweep(void);

/* ---- Between cgroup.c and the drivers ---- */

struct cgroup_driver {
    /* Opens the directory under which a cap's cgroup belongs. `membership` is /proc/self/cgroup. */
    int (*open_parent)(const char *membership, enum cap cap);
    int (*create)(struct cgroup *cgroup, const char *membership, struct caps *caps, int own_tasks);
    pid_t (*fork)(struct cgroup *cgroup);
    bool (*out_of_memory)(struct cgroup *cgroup);
    void (*usage)(const struct cgroup *cgroup, struct cgroup_usage *usage);
};
extern const struct cgroup_driver cgroup1_driver, cgroup2_driver;

/* Makes this run's directory under `parent`, which it takes over, and returns its fd. */
int cgroup_add_dir(struct cgroup *cgroup, int parent);
/* The directory of this process's own cgroup in a v1 controller or, with NULL, in v2. */
char *cgroup_own_path(const char *membership, const char *controller);
/* A file's number, or with a key, that line's. -1 if there is none. */
int64_t cgroup_number(int dir, const char *file, const char *key);
/* Sets pids.max. */
int cgroup_limit_tasks(int dir, int64_t tasks);
/* The period over which a CPU cap is counted, and its share of that, in microseconds. */
int64_t cgroup_cpu_period(int64_t thousandths);
int64_t cgroup_cpu_quota(int64_t thousandths);
/* The socket on which this user's systemd, or for root the system's, can be asked for a scope; or NULL. */
char *cgroup_scope_bus(void);
/* Has that systemd move this process into a delegated scope. Returns an empty cgroup there. */
int cgroup_scope_open(void);
