/* How much memory a tree of processes holds, seen from outside and without a cgroup. */
#pragma once

#include "supervisor/fd_memory.h"

/* What is memory of the box without being mapped by it. */
struct memory_stores {
    int *tmpfs;
    size_t tmpfs_count;
    int segments; /* the box's /proc/sysvipc/shm, or -1 */
};

struct memory_use {
    int64_t private; /* anonymous, swapped or not */
    int64_t shared;  /* what is mapped of tmpfs, memfds and segments, and shared mappings */
    int64_t
        mapped; /* the most file pages that one process maps; never counted, as the kernel can drop them */
};

/* Cheap, and never too little. Pages that processes share count once for each. */
struct memory_use memory_estimate(const struct procs *procs);
/* What is in tmpfs and segments, mapped or not. */
int64_t memory_stored(const struct memory_stores *stores);

/* An exact count, which walks page tables, one process at a time. It begins zeroed. */
struct memory_tally {
    int64_t private, shared;
    int64_t only_mapped; /* of the shared, what is in no store, and in no memfd that is open */
    int64_t largest;     /* all that one process maps of anonymous memory, shared or not */
    int64_t given_up;    /* by MADV_FREE: the kernel takes it when it needs to, so it does not count */
};
void memory_count(struct memory_tally *tally, const struct proc *proc, const struct fd_memory *fds);

/* Whoever closes a tmpfs last waits while the kernel frees its files. If that may take long, this leaves it
 * to a child, and returns its pid; otherwise 0. */
pid_t memory_stores_free_apart(struct memory_stores *stores);
