/* One box, as kern-cell holds it: by the far ends of its fds. Closing them ends it. */
#pragma once

#include "base/lines.h"
#include "cell/request.h"
#include "cell/supervisor.h"
#include "runner/frames.h"

struct cell_box {
    int fds[BOX_FDS]; /* each -1 once it is closed */
    struct line_reader answers;
    struct frame_writer frames;
    pid_t init; /* 0 until the box is built */
    bool has_program, is_kernel;
    bool is_due; /* its supervisor asks whether the request has really run past its deadline */
    bool was_made_ahead;
    uint64_t made_from; /* the state of the files that it mounts, just before it was ordered */
};

/* A box with no program yet. */
struct cell_box *cell_box_order(struct supervisor *supervisor);
/* One whose runner starts at once, imports `preload`, and waits for a cell. */
struct cell_box *cell_box_order_runner(struct supervisor *supervisor, bool is_kernel,
                                       const struct strv *preload);
/* For one with no program. A shell's script is taken from the request. */
int cell_box_give_program(struct cell_box *box, struct request *request);

enum box_news {
    BOX_NO_NEWS, /* but `init` or `is_due` may have changed */
    BOX_VERDICT,
    BOX_LOST /* its supervisor has gone without one */
};
/* Reads what the supervisor has said, and does not wait. */
enum box_news cell_box_read(struct cell_box *box, struct json **verdict);
/* Takes NULL. */
void cell_box_close(struct cell_box *box);
