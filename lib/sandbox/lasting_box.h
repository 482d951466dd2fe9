/* The one box of a sandbox with --persist, as kern-cell holds it. Each request is a call in it. */
#pragma once

#include <poll.h>

#include "net/ports.h"
#include "sandbox/cell_box.h"
#include "spec/call_order.h"

struct lasting_box {
    struct supervisor *supervisor;
    struct cell_box *box; /* NULL until it is ordered, and once it has ended */
    int view[VIEW_FDS];   /* each -1 unless it is built */
    bool has_had_call;
    uint32_t losses;  /* of boxes that were built */
    char *lost_state; /* why the last one ended, until a verdict has said so */
    char *failure;    /* why the last one did not start, until the next is ordered */
    char setting[SETTING_KEY_MAX];

    struct ports ports; /* which outlast a box */
    int *drains;        /* the output of calls that are over, which their processes may still write to */
    size_t drain_count;
    uint32_t places_made;
};

struct lasting_box lasting_box_new(struct supervisor *supervisor);
static inline bool lasting_box_is_built(const struct lasting_box *lasting)
{
    return lasting->view[VIEW_ROOT] >= 0;
}

/* Unless there is one. It does not wait. */
void lasting_box_order(struct lasting_box *lasting);
/* Reads what its supervisor has said, and does not wait. */
void lasting_box_check(struct lasting_box *lasting);
/* Ahead of a call: brings it in step with its volumes, or else ends it. It also replaces a forwarder that was
 * killed. */
void lasting_box_keep_up(struct lasting_box *lasting);
/* At the last moment, when the oversight has looked again. It fails unless the box is there, with every
 * guard. */
int lasting_box_admit(struct lasting_box *lasting);

/* For one that is built. With a `terminal` whose width is 0, the call gets pipes. */
struct cell_box *lasting_box_call(struct lasting_box *lasting, uint32_t template, struct winsize terminal);
/* Gives a call a directory for its runner's files, as /dev/shm is shared. */
void lasting_box_make_place(struct lasting_box *lasting, struct cell_box *call);
/* For a call that is being closed. */
void lasting_box_release(struct lasting_box *lasting, struct cell_box *call);
/* Whether a TCP socket listens on that port in the box. */
bool lasting_box_listens(const struct lasting_box *lasting, int port);

/* Says what to poll, and returns how many fds that is. With no `fds`, it only counts them. */
size_t lasting_box_watch(const struct lasting_box *lasting, struct pollfd *fds);
/* Before any other call after the poll. */
void lasting_box_advance(struct lasting_box *lasting, const struct pollfd *fds);
void lasting_box_close(struct lasting_box *lasting);
