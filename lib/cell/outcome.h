/* The verdict event: kern-verdict's word on the box, with what kern-cell knows of the request. */
#pragma once

#include "protocol/claims.h"
#include "sandbox/sandbox.h"

struct outcome {
    const struct json *verdict;
    const struct claims *claims;
    struct changes changes;
    const char *note;              /* one more, or NULL */
    const struct sandbox *sandbox; /* which has further notes, or NULL */
    unsigned guard_topics;
    bool truncated, state_lost, is_forked;
    bool has_runner;      /* which says whether the cell has completed */
    const char *why_slow; /* or NULL */
};

/* With a `transcript`, the event also has the text for models. */
void outcome_send(const struct outcome *outcome, const struct settings *settings,
                  struct transcript *transcript, const struct events *events);
/* The event that a client makes do with if this process is killed during a request. */
void outcome_put_if_killed(struct json_out *out, const char *key, bool loses_state);
