/* The tool calls that are yet to be answered, in the order of their coming, and the way of each reply out. */
#pragma once

#include "base/lines.h"
#include "mcp/message.h"

struct call {
    struct mcp_request request;
    struct envelope *envelope; /* the line that it came in */
    bool started;
    int64_t reports, next_report; /* of progress */
    struct call *next;
};

struct calls {
    struct mcp_peer peer;
    struct line_writer replies;
    struct call *first;
    size_t count, bytes;
    bool listed; /* the client has the tools */
    /* Told before a call that was started is dropped. */
    void (*on_cancel)(struct calls *calls, struct call *call);
};

/* Answers what needs no waiting, and queues the rest. */
void calls_receive(struct calls *calls, const char *line, size_t len);
/* Takes over `reply`, which is NULL for none, and frees the call. */
void calls_finish(struct calls *calls, struct call *call, char *reply);
