/* The tool calls that are yet to be answered, in the order of their coming, and the way of each reply out. */
#pragma once

#include "base/lines.h"
#include "mcp/message.h"

/* How far the call of a process tool has got. */
struct errand {
    enum {
        ERRAND_AWAITS_PROCESS,
        ERRAND_AWAITS_PORT,
        ERRAND_PUBLISHES,
        ERRAND_WRITES,
        ERRAND_CLOSES,
        ERRAND_LISTENS,
    } step;
    int64_t process;
    int64_t ticket;       /* of the request that kern-cell has yet to answer, or 0 */
    int64_t since, until; /* of the step */
    char *remark;         /* for the reply, or NULL */
    bool failed;
};

struct call {
    struct mcp_request request;
    struct envelope *envelope; /* the line that it came in */
    int64_t came;
    bool started;
    struct errand errand;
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
