/* The boxes that are built ahead of their requests, and the choice of one for a request.
 *
 * A box needs its program only at its last step, so a spare can be built while the previous request runs.
 * A waiting box is discarded if the host's mounts, the root, a volume or its guards have changed since. */
#pragma once

#include "base/stir.h"
#include "protocol/capture.h"
#include "sandbox/lasting_box.h"
#include "sandbox/templates.h"

struct pool {
    struct supervisor *supervisor;
    struct templates templates;
    struct lasting_box lasting; /* with --persist, where no box waits */
    uint32_t losses_known;      /* of that box, with which the templates go */
    struct cell_box *
        *waiting; /* the oldest first: with a template's child, a cold interpreter, or no program */
    size_t waiting_count;
    uint64_t state_at_take; /* when a waiting box was last taken, until the next is ordered; or 0 */
    bool is_outrun;         /* the last request came before its box was built */
    size_t boxes_taken;
    uint32_t last_template; /* that a cell was forked from, or 0 */
    int64_t last_verdict;
    struct cell_box *spent; /* its verdict has gone out; closing it can wait */
    int64_t tend_at;        /* when pool_tend has work, or NEVER */
    struct mount_watch host_mounts;
};

/* The one interpreter that runs a client's Python cells. */
struct kernel {
    struct cell_box *box;      /* NULL while a request has it, and until it has run a cell */
    bool is_out;               /* with a request */
    bool is_doomed;            /* kern-cell is about to end */
    char *init_code;           /* that each new interpreter runs ahead of its first cell, or NULL */
    char *lost_state;          /* why it died between cells, until a verdict has said so */
    struct capture between[2]; /* the end of what it has printed since its last cell */
    pid_t init;                /* of the box that it has had last, or 0 */
    struct ports ports;        /* unless that is a call in a lasting box */
};

struct box_wish {
    const struct request *request;
    struct kernel *kernel; /* NULL unless it is a kernel's cell */
    struct own_dirs *dirs; /* one that the box is to take over, or NULL */
    const char *why_slow;  /* filled in as by templates_choose; it lasts until the next call */
};

struct pool pool_new(struct supervisor *supervisor);
/* The rest is for when the image is there. */

/* Whether a request should wait a little, as a template for it is on its way. */
bool pool_is_warming(struct pool *pool, const struct box_wish *wish);
struct cell_box *pool_take(struct pool *pool, struct box_wish *wish);
/* Where that one has failed to start: a new one, which is forked only if `may_fork`. */
struct cell_box *pool_take_new(struct pool *pool, struct box_wish *wish, bool may_fork);
/* Has the kernel's ports lead to its box, once it has one. */
int pool_forward_ports(struct kernel *kernel, pid_t init);
/* After its verdict, or in place of one. */
void pool_give_back(struct pool *pool, struct cell_box *box, struct kernel *kernel, bool is_running);

/* If one of these cannot order a box, the request that needs it tries again, and says why not. */

/* Sees to a box with no program for the next request, or to the lasting one. */
void pool_order_spare(struct pool *pool);
/* As a request begins in a box from that template, or with 0, in one that had no program: sees to the next
 * such box, and to a few more once requests have come that fast. */
void pool_look_ahead(struct pool *pool, uint32_t template);
/* Sees to an interpreter for each of --prewarm, and for so many kernels that have yet to run a cell. */
void pool_tend(struct pool *pool, size_t kernels);
void pool_close(struct pool *pool);
