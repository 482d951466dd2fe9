/* Leaving no cgroup behind, however its run ends. */
#pragma once

#include "cgroup/cgroup.h"

/* Kills what is left in it, and removes it. Returns whether it has; if not, try again soon. */
bool cgroup_try_remove(struct cgroup *cgroup);
/* Records why that one is left, and lets go of it. */
int cgroup_abandon(struct cgroup *cgroup);
/* Tries for up to ten seconds. */
int cgroup_remove(struct cgroup *cgroup);
/* Removes every cgroup that was made at this site. It uses no heap. */
void cgroup_site_clear(const struct cgroup_site *site);

/* Removes the cgroups at a site whose makers were killed. `own_count` is how many this process has there. */
void cgroup_site_sweep(const struct cgroup_site *site, unsigned own_count);
/* The same wherever this process would make one. */
void cgroup_sweep(void);
