/* The child that pulls and sets up kern-cell's image, while kern-cell goes on listening. */
#pragma once

#include "base/lines.h"
#include "sandbox/sandbox.h"

struct preparer {
    pid_t pid;               /* 0 unless it is at work */
    struct line_reader talk; /* its stderr */
    int answer;
    bool keeps_output; /* of a set-up, for the failure; otherwise that is among the talk */

    /* Of the last attempt, if it failed. */
    char *failure;
    char setting[SETTING_KEY_MAX];
    bool in_setup; /* it was the set-up's own, and another attempt would not help */
};

/* Gives the sandbox its image at once if that is in the store; otherwise starts the child, or fails. */
void preparer_start(struct preparer *preparer, struct sandbox *sandbox);
/* When `talk` is readable. `tell` gets each line of it. */
void preparer_advance(struct preparer *preparer, struct sandbox *sandbox,
                      void (*tell)(void *context, char *line), void *context);
void preparer_stop(struct preparer *preparer);
