/* For a stage that stays behind to wait for its child. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include <sys/types.h>

/* Blocks every signal, and returns an fd to read them from. The child of a fork calls signals_release. */
int signals_hold(void);
void signals_release(void);
/* Gives each its default action, as an ignored one stays so across exec; but not SIGCHLD, as that would drop
 * one that is pending. It keeps to the rules of bare.h. */
void signals_reset(void);

enum wake {
    WAKE_EXITED,   /* the child is reaped */
    WAKE_ORPHANED, /* the supervisor is gone */
    WAKE_READABLE, /* `also` is */
};

/* Meanwhile it passes on what its parent signals. Signals sent to the whole process group stop here, as the
 * supervisor gets those too. `also` may be -1. */
enum wake waiter_wait(pid_t child, int signals, int also, int *wait_status);

static inline bool signal_asks_to_end(int signal)
{
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}
/* How long a program has to act on such a signal. */
#define SIGNAL_GRACE (2 * SECOND)
