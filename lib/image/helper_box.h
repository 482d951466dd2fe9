/* A box that kern runs for its own ends, by the same stages as any other. */
#pragma once

#include "base/spawn.h"
#include "spec/settings.h"

struct helper_box {
    pid_t pid;
    int output; /* the caller reads it, and closes it */
    int verdict;
};

/* Starts the chain for these settings, with no input. `program` is what kern-exec is given; or with an
 * `applet` of kern's own in the place of kern-exec, what that is. Without `with_errors`, stderr is dropped.
 */
int helper_box_start(struct helper_box *box, struct settings *settings, char *applet, char *const *program,
                     bool with_errors);
/* Waits for it. The verdict is NULL if its supervisor was killed. */
struct json *helper_box_finish(struct helper_box *box);

/* A spawn whose child ends with this process. There is one such child at a time. */
pid_t helper_fork(struct spawn how);
/* Returns its exit code. */
int helper_wait(pid_t pid);
/* Between these two, a signal that asks this process to end goes to that child instead and interrupts a wait
 * for a lock, which leaves time to clean up. The second acts on it. */
void helper_defer_signals(void);
void helper_resume_signals(void);
