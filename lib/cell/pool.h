/* The boxes that are built ahead of their requests: those of --prewarm, spares for any program, and kernels.
 */
#pragma once

#include "cell/cell_box.h"
#include "rootfs/stir.h"

struct waiting_boxes {
    struct cell_box *items[PREWARM_MAX]; /* the oldest first */
    size_t count;
};

struct pool {
    struct supervisor *supervisor;
    struct waiting_boxes prewarmed, spares;
    uint64_t state_at_take; /* when a spare was last taken, until the next is ordered; or 0 */
    bool is_outrun;         /* the last request came before its spare was built */
    size_t plain_boxes_taken;
    struct cell_box *spent; /* its verdict has gone out; closing it can wait */
    int64_t tend_at;        /* when pool_tend has work, or NEVER */
    struct mount_watch host_mounts;
};

/* The one interpreter that runs a client's Python cells. */
struct kernel {
    struct cell_box *box; /* NULL while a request has it, and until it is started */
    bool is_out;          /* with a request */
    bool has_state;       /* it has run a cell */
    bool is_doomed;       /* kern-cell is about to end */
    char *lost_state;     /* why it died between cells, until a verdict has said so */
};

struct pool pool_new(struct supervisor *supervisor);
/* A box for a request in that language. `kernel` is NULL unless it is a kernel's cell. */
struct cell_box *pool_take(struct pool *pool, const struct language *language, struct kernel *kernel);
/* The same, where one that was made ahead has failed. */
struct cell_box *pool_take_new(struct pool *pool, struct kernel *kernel);
/* After its verdict, or in place of one. */
void pool_give_back(struct pool *pool, struct cell_box *box, struct kernel *kernel, bool is_running);

/* These three are for when the image is there. If a box cannot be ordered, the request that needs it tries
 * again, and says why not. */

/* Sees to a box for the next request that no other waits for, and for the one after once they have come that
 * fast. */
void pool_order_spare(struct pool *pool);
void pool_tend(struct pool *pool);
void pool_tend_kernel(struct pool *pool, struct kernel *kernel);
void pool_close(struct pool *pool);
