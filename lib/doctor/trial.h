/* One real box that tries one thing. Its program is kern itself, so the host need have none. */
#pragma once

#include "spec/settings.h"

struct trial {
    struct json *verdict;
    const char *fault;   /* NULL for none */
    const char *message; /* of the fault, else the first note, else "" */
    int exit_code;
};

/* Runs the named act on the host image, or the root that `settings` names. It has only the caps that those
 * give. */
struct trial trial_run(char *act, struct settings *settings);
void trial_free(struct trial *trial);
#define scoped_trial __attribute__((cleanup(trial_free))) struct trial

/* The program of such a box. It returns 0 if the act went as it should in a box that was not ended for it.
 * Every act is bounded, and so harmless where its cap does not hold. */
int trial_act(const char *name);

/* Each is well under what its act uses. */
#define TRIAL_MEMORY "32M"
#define TRIAL_PIDS "8"
#define TRIAL_DISK "256K"
