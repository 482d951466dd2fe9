/* How much memory a tree of processes holds, seen from outside and without a cgroup. */
#pragma once

#include "base/procs.h"
#include "base/strmap.h"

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

/* An exact count, which walks page tables and fd tables, one process at a time. It begins zeroed. */
struct memory_tally {
    size_t counted; /* processes */
    int64_t private, mapped, in_memfds;
    struct strmap memfds;
    int64_t largest; /* all that one process maps of anonymous memory, shared or not */
};
/* Returns false if every process has been counted. */
bool memory_count_next(struct memory_tally *tally, const struct procs *procs);
/* Never more than is really held. It leaves the tally zeroed. */
int64_t memory_total(struct memory_tally *tally, const struct memory_stores *stores);

/* Whoever closes a tmpfs last waits while the kernel frees its files. If that may take long, this leaves it
 * to a child, and returns its pid; otherwise 0. */
pid_t memory_stores_free_apart(struct memory_stores *stores);
