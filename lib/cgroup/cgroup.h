/* A cgroup of a run's own, behind one interface for both versions. */
#pragma once

#include <sys/types.h>

#include "base/status.h"
#include "spec/caps.h"

enum {
    CGROUP_CAPS = CAP_CPU + 1 /* the caps that a cgroup can hold come first */
};

/* Where one process makes its cgroups. It is found once, however many boxes follow. */
struct cgroup_site {
    const struct cgroup_driver *driver; /* NULL if there is none, and `why_not` says why */
    char *why_not;
    int parents[CGROUP_CAPS]; /* for each cap, or -1. Caps that share a hierarchy have the same fd */
    char prefix[40];          /* of the names of its cgroups */
};

struct cgroup_dir {
    int parent; /* the site's */
    int fd;
};

struct cgroup {
    const struct cgroup_driver *driver; /* NULL if none could be made */
    char name[64];
    struct cgroup_dir dirs[CGROUP_CAPS]; /* v2 has one, v1 one for each controller */
    size_t dir_count;
    int by_cap[CGROUP_CAPS]; /* the directory with that cap's files, or -1 */
    int oom_events;          /* readable when out_of_memory is worth asking; may be -1 */
    int64_t memory_limit;
};
#define NO_CGROUP ((struct cgroup){.by_cap = {-1, -1, -1}, .oom_events = -1})

/* Fails only if $KERN_CGROUP cannot be used. */
int cgroup_site_open(struct cgroup_site *site, const struct caps *caps);
/* Whether this process could still use it from a user namespace, where root has no rights to others' files.
 */
bool cgroup_site_is_own(const struct cgroup_site *site);

struct cgroup_wish {
    bool has_box;
    int own_tasks;       /* kern's, which do not count against the PID cap */
    bool require_kernel; /* for the memory and PID caps */
};
/* Makes one if it can, and sets the holder of each cap: what no cgroup holds goes to the watchdog. */
int cgroup_create(struct cgroup *cgroup, const struct cgroup_site *site, struct caps *caps,
                  struct cgroup_wish wish);
/* Like fork, into these new namespaces. Unless it is NULL, `*pidfd` gets one for the child. Unless
 * `*is_inside`, the child is still outside the cgroup. */
pid_t cgroup_fork(const struct cgroup *cgroup, unsigned long namespaces, int *pidfd, bool *is_inside);
int cgroup_enter(const struct cgroup *cgroup);
bool cgroup_out_of_memory(struct cgroup *cgroup);
struct cgroup_usage cgroup_usage(const struct cgroup *cgroup);
/* That one figure of it. */
int64_t cgroup_forks_refused(const struct cgroup *cgroup);
/* For a process that did not make it: adds the directory of one cap, which it takes over, for those three. */
void cgroup_observe(struct cgroup *cgroup, const struct caps *caps, enum cap cap, int dir);

/* ---- Between cgroup.c and the drivers ---- */

struct cgroup_driver {
    /* Fills in the parents for the caps that are set. `membership` is /proc/self/cgroup. With `may_arrange`
     * it may also ask for a scope, and turn on controllers. */
    int (*open_site)(struct cgroup_site *site, const char *membership, const struct caps *caps,
                     bool may_arrange);
    int (*create)(struct cgroup *cgroup, const struct cgroup_site *site, struct caps *caps, int own_tasks);
    bool (*out_of_memory)(struct cgroup *cgroup);
    void (*usage)(const struct cgroup *cgroup, struct cgroup_usage *usage);
    const char *members_file; /* to which a process writes "0" to move in */
};
extern const struct cgroup_driver cgroup1_driver, cgroup2_driver;

/* The site that is there already, for a sweep. */
void cgroup_site_find(struct cgroup_site *site);
/* Whether that cap has a parent, and no earlier one has the same. */
bool cgroup_site_has_new_parent(const struct cgroup_site *site, enum cap cap);
/* Makes this run's directory under `parent`, unless it is there, and returns its fd. */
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

#define CGROUP_NAME_PREFIX "kern-"
