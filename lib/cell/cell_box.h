/* One box, as kern-cell holds it: by the far ends of its fds. Closing them ends it. */
#pragma once

#include "base/lines.h"
#include "cell/request.h"
#include "cell/sandbox.h"
#include "runner/frames.h"

struct cell_box {
    int fds[SPAWN_FDS]; /* each -1 once it is closed, and the channel if there is no runner */
    struct line_reader verdicts;
    struct frame_writer frames;
    bool kernel;
    uint64_t guard_state; /* of the volumes, just before it was built */
};

/* For this request, to be used at once. */
struct cell_box *cell_box_for(struct sandbox *sandbox, const struct request *request);
/* With Python booted, to wait for a cell. */
struct cell_box *cell_box_waiting(struct sandbox *sandbox, bool kernel);
/* Whether it has ended by itself, between requests. */
bool cell_box_ended(const struct cell_box *box);
/* Waits for the next verdict. NULL if its supervisor has gone without one. */
struct json *cell_box_last_verdict(struct cell_box *box);
/* Takes NULL. */
void cell_box_close(struct cell_box *box);
