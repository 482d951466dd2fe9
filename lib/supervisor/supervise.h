/* The process that stays outside one run: it holds the deadline, gathers evidence, and leaves nothing behind.
 */
#pragma once

#include "base/status.h"
#include "spec/verdict.h"

struct supervision {
    struct time_limits limits;
    bool outlive_caller;
    /* With `is_controlled`, the deadline is left to commands on one fd, and verdicts on requests go to the
     * other. */
    bool is_controlled;
    int control_fd, answers_fd;

    /* If so, the child is a box's init in these namespaces, under the caps that the verdict has on entry. */
    bool is_box;
    unsigned long namespaces;
    bool require_limits;
    /* If set, this may start helpers ahead of the child. They end with the run. */
    int (*start_helpers)(void *context);
    /* If set, this is called before they are killed, once the box has ended by itself. */
    void (*finish_helpers)(void *context);
    void *context;
};

/* Forks. Returns false in the child, which goes on with the chain or builds the box. Returns true in the
 * parent once every process below it is gone, with the verdict filled in. */
bool supervise(const struct supervision *how, struct verdict *verdict);

/* For a stage that needs a supervisor. If none above has a ticket for it, this process becomes one, with no
 * deadline, and only a child returns. */
void supervise_stage(enum ticket ticket);
