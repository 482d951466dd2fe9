/* The part of a lasting box's cgroup that one call is in. It has no cap of its own. It is there because the
 * kernel counts an OOM kill only by the victim's cgroup. */
#pragma once

#include "cgroup/cgroup.h"

struct cgroup_leaf {
    int dir; /* -1 if the cgroup does not hold the memory cap */
    struct cgroup_doors doors;
    int birthplace; /* under v2, the directory that a process can be born in; otherwise -1 */
    int64_t kills;  /* that have been told */
};

/* `number` counts the box's leaves from 0. They are removed with its cgroup. */
int cgroup_leaf_open(struct cgroup_leaf *leaf, const struct cgroup *box, size_t number);
/* Whether the OOM killer has taken one of its processes since this was last asked. */
bool cgroup_leaf_has_lost_one(struct cgroup_leaf *leaf, const struct cgroup *box);
void cgroup_leaf_close(struct cgroup_leaf *leaf);
