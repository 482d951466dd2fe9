/* One box, as kern-cell holds it: by the far ends of its fds. Closing them ends it, so the boxes go with
 * kern-cell however it dies.
 *
 * Whatever arrives on stdout, stderr and the channel is the code's word, and must be bounded and checked.
 * Faults arrive only on the control socket, which no process of the box holds. */
#pragma once

#include "base/lines.h"
#include "protocol/request.h"
#include "runner/frames.h"
#include "sandbox/own_dirs.h"
#include "sandbox/supervisor.h"
#include "sandbox/upkeep.h"
#include "warm/premises.h"

struct cell_box {
    int fds[BOX_FDS]; /* each -1 once it is closed */
    const struct image_dir *image;
    struct line_reader answers;
    struct frame_writer frames;
    struct frame_reader reader;  /* for the frames ahead of a cell */
    pid_t init;                  /* 0 until the box is built. For a call in a lasting box, its program */
    struct lasting_box *lasting; /* that it is a call in, or NULL */
    pid_t pid_in_box;            /* of such a call's program */
    char *place;                 /* of its runner's files there, or NULL */
    uint32_t template;           /* that its program is forked from, or 0 */
    struct own_dirs *dirs;       /* its own, or NULL */
    bool is_preloading;          /* and its premises are yet to be read */
    bool has_program, is_kernel;
    bool is_due;       /* its supervisor asks whether the request has really run past its deadline */
    bool is_measuring; /* its supervisor has yet to say that the volumes are measured */
    bool was_made_ahead;
    struct upkeep upkeep; /* of a kernel's, or a lasting one */
    uint64_t made_from;   /* the state of the files that it mounts, just before it was ordered */
};

/* Only one that is forked has a program yet. `terminal` is NULL, or the two sides of a pty for its stdio:
 * ours, then its own. */
struct cell_box *cell_box_order(struct supervisor *supervisor, struct box_order order, const int *terminal);
/* Has a box with no program start a language's runner, which then waits for frames. */
int cell_box_start_runner(struct cell_box *box, const struct language *language);
/* As frame_queue, and sends what the socket takes. */
void cell_box_send(struct cell_box *box, enum frame_kind kind, struct buf *fields, struct buf *last);
/* Ahead of a cell: the kind and the fields of a frame that has come whole, or 0. */
int cell_box_next_frame(struct cell_box *box, struct field *fields);
/* For one with no program. A shell's script is taken from the request. */
int cell_box_give_program(struct cell_box *box, struct request *request);

enum box_news {
    BOX_NO_NEWS, /* but `init`, `is_due` or `is_measuring` may have changed */
    BOX_VERDICT,
    BOX_LOST /* its supervisor has gone without one */
};
/* Reads what the supervisor has said, and does not wait. */
enum box_news cell_box_read(struct cell_box *box, struct json **verdict);
/* The directory in /proc of the program of the box with that PID 1, which itself lets nobody look. Sets
 * errno. */
int cell_box_open_program(pid_t init);
/* Takes NULL. */
void cell_box_close(struct cell_box *box);
