/* The calls of the process tools. Each is a few requests to kern-cell and a wait for output, and any number
 * are under way at once. */
#pragma once

#include "mcp/calls.h"
#include "mcp/cell_link.h"
#include "mcp/processes.h"

struct errands {
    struct cell_link *link;
    struct calls *calls;
    struct processes processes;
};

/* For start_process and get_url, the link must be open. */
void errand_begin(struct errands *errands, struct call *call);
/* Returns the reply once there is one. Until then, it brings `*due` forward to when it must be called again.
 */
char *errand_advance(struct errands *errands, struct call *call, int64_t *due);
void errand_cancel(struct errands *errands, struct call *call);
/* The link's `on_event`, with the errands as its context. */
void errands_take_event(void *context, const struct json *event);
