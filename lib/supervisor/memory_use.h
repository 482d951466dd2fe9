/* How much memory a tree of processes holds, seen from outside and without a cgroup. */
#pragma once

#include "base/procs.h"

/* What is memory of the box without being mapped by it. */
struct memory_stores {
    int *tmpfs;
    size_t tmpfs_count;
    int segments; /* the box's /proc/sysvipc/shm, or -1 */
};

struct memory_use {
    int64_t private; /* anonymous, swapped or not */
    int64_t shared;  /* tmpfs, memfds, shared mappings */
    int64_t
        mapped; /* the most file pages that one process maps; never counted, as the kernel can drop them */
};

/* Cheap. Pages that forked processes share count once for each, and only tmpfs counts unmapped. */
struct memory_use memory_estimate(const struct procs *procs, const struct memory_stores *stores);
/* Walks page tables and fd tables. Never more than is really held. */
int64_t memory_measure(const struct procs *procs, const struct memory_stores *stores);
