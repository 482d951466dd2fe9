/* Loads the filters that were compiled from seccomp_rules.h at build time. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct seccomp_options {
    bool allow_setid; /* setuid and setgid bits may be set */
    bool one_id;      /* root is the one id mapped, so calls that name another are answered with success */
    bool supervised;  /* forbidden calls go to the supervisor; otherwise they get EPERM */
    bool is_template; /* it may put its children into other boxes */
};

int seccomp_confine(struct seccomp_options options);
/* Leaves PID 1 only the calls of its loop. It keeps to the rules of bare.h. */
long seccomp_confine_init(void);
/* Takes the call that is waiting on a listener. A forbidden one is never answered, and so never runs; this
 * describes it, and `*caller` gets the thread that made it. For any other it returns NULL. */
char *seccomp_take_call(int listener, pid_t *caller);
