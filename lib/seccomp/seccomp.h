/* Loads the filters that were compiled from seccomp_rules.h at build time. */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>

struct seccomp_options {
    bool allow_setid; /* setuid and setgid bits may be set */
    bool one_id;      /* root is the one id mapped, so calls that name another are answered with success */
    bool supervised;  /* forbidden calls go to the supervisor; otherwise they get EPERM */
    bool is_template; /* it may put its children into other boxes */
};

struct landlock_options {
    bool shares_network;
    bool counts_births; /* each new task waits for the supervisor */
};

/* Records that this process has entered a Landlock domain. seccomp_confine then loads the second filter too,
 * which needs a supervisor. */
void seccomp_note_landlock(struct landlock_options options);
int seccomp_confine(struct seccomp_options options);
/* Leaves PID 1 only the calls of its loop. It keeps to the rules of bare.h. */
long seccomp_confine_init(void);
/* From Linux 6.6 on, a call and its answer then need no second core. */
void seccomp_hasten(int listener);
/* Takes the call that is waiting on a listener, unless a signal has withdrawn it. One that cannot be read has
 * no pid and no architecture. */
bool seccomp_receive(int listener, struct seccomp_notif *call);
bool seccomp_is_native(const struct seccomp_data *call);
bool seccomp_follows_birth(const struct seccomp_data *call);
/* For a forbidden one, which is never answered, and so never runs. */
char *seccomp_describe(const struct seccomp_data *call);
