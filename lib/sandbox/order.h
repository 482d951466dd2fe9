/* A cell's box is built before it knows what it will run. Its program's process then reads that from the
 * channel, so the supervisor, of which each PID 1 is a copy, never sees it. */
#pragma once

#include "spec/settings.h"

struct order {
    char *const *argv;
    const char *variable;     /* one more NAME=VALUE, or NULL */
    char *const *variables;   /* and the request's own, or NULL */
    const char *workdir;      /* or NULL */
    bool has_terminal;        /* at fd 0, which is to be its session's */
    bool keeps_channel;       /* at RUNNER_FD */
    const struct buf *script; /* or else this is there, as a file; may be NULL */
};

int order_send(int channel, struct order order);
/* In the box, with the channel at RUNNER_FD. `spec` is a struct box_spec. */
_Noreturn void order_await(const void *spec);
