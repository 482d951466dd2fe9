/* The memory that processes hold through their fds: in memfds, pipes and sockets. */
#pragma once

#include "base/procs.h"
#include "base/strmap.h"

/* It begins zeroed. What several fds lead to counts once. */
struct fd_memory {
    struct strmap seen;
    int64_t memfds, buffers;
    /* What is on its way through a Unix socket shows at both ends, but either end may have been closed. */
    int64_t unix_sent, unix_unread;
};

void fd_memory_add(struct fd_memory *sum, const struct proc *proc);
bool fd_memory_has_memfd(const struct fd_memory *sum, uint64_t inode);
/* Of the pipes and sockets. */
int64_t fd_memory_buffers(const struct fd_memory *sum);
