/* A box that kern runs for its own ends, by the same stages as any other. */
#pragma once

#include <sys/types.h>

#include "base/json.h"

/* Starts a chain with no input. `keep` is one more fd that it inherits, or -1. */
pid_t helper_box_start(const struct strv *chain, int output, int errors, int keep);
/* Returns its exit code. */
int helper_box_wait(pid_t pid);

/* Such a chain, with a pipe for its output and a place for its verdict. */
struct helper_run {
    pid_t pid;
    int output; /* the caller reads it, and closes it */
    int verdict;
};

/* Runs kern-verdict with `rest` as its arguments. Without `with_errors`, stderr is dropped. */
int helper_run_start(struct helper_run *box, char *const *rest, bool with_errors);
/* Waits for it. The verdict is NULL if its supervisor was killed. */
struct json *helper_run_finish(struct helper_run *box);

/* A fork whose child ends with this process. There is one such child at a time. */
pid_t helper_fork(void);
/* Between these two, a signal that asks this process to end goes to that child instead and interrupts a wait
 * for a lock, which leaves time to clean up. The second acts on it. */
void helper_defer_signals(void);
void helper_resume_signals(void);
