/* The process that stays outside a run: it holds the deadline, gathers evidence, and leaves nothing behind.
 */
#pragma once

#include "base/status.h"
#include "spec/verdict.h"

struct supervision {
    int64_t timeout; /* 0: none */
    bool outlive_caller;
    /* With a sink, the deadline is left to commands on the fd, and verdicts on requests go to the sink. */
    int control_fd;
    struct verdict_sink *control_sink;
};

/* Forks. Returns false in the child, which goes on with the chain. Returns true in the parent once every
 * process below it is gone, with the verdict filled in. */
bool supervise(const struct supervision *how, struct verdict *verdict);

/* For a stage that needs a supervisor. If none above has a ticket for it, this process becomes one, with no
 * deadline, and only a child returns. */
void supervise_stage(enum ticket ticket);
