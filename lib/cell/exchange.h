/* One request, from its line to its verdict. */
#pragma once

#include <poll.h>

#include "cell/capture.h"
#include "cell/claims.h"
#include "cell/pool.h"
#include "spec/verdict.h"
#include "workspace/changes.h"

struct exchange {
    /* For all of them. */
    struct pool *pool;
    struct events *events;
    struct tracker *tracker; /* NULL if files are not tracked */

    struct request request; /* REQUEST_NONE between two */
    struct transcript *transcript;
    struct cell_box *box; /* NULL while the image is awaited */
    struct capture streams[2];
    struct claims claims;
    size_t input_sent;
    int64_t timeout, quiet_until;
    int64_t unannounced; /* when it began, on the wall clock, until the supervisor has been told */
};

/* Takes over the request. It may end here, with an error event. */
void exchange_accept(struct exchange *exchange, struct request *request);
/* Once the image is there. */
void exchange_start(struct exchange *exchange);
/* Ends one that has no box, with this fault and the recorded error. */
void exchange_refuse(struct exchange *exchange, enum fault fault);
/* Says what to poll, and returns when to look again even so. `listening` is whether more output may be taken.
 */
int64_t exchange_watch(const struct exchange *exchange, struct pollfd fds[SPAWN_FDS], bool listening);
void exchange_advance(struct exchange *exchange, const struct pollfd fds[SPAWN_FDS]);
void exchange_cancel(struct exchange *exchange);
/* Ends it with no answer. */
void exchange_abandon(struct exchange *exchange);
