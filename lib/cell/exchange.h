/* One request, from its line to its verdict. */
#pragma once

#include <poll.h>

#include "cell/load.h"
#include "cell/peer.h"
#include "protocol/capture.h"
#include "protocol/claims.h"
#include "protocol/tool_calls.h"
#include "spec/verdict.h"
#include "workspace/cell_file.h"
#include "workspace/changes.h"

struct exchange {
    enum {
        EXCHANGE_WAITING,   /* for its turn, or for the image */
        EXCHANGE_BUILDING,  /* its box is */
        EXCHANGE_MEASURING, /* its volumes are, for a small disk cap */
        EXCHANGE_RUNNING,
        EXCHANGE_OVER,
    } phase;
    struct peer *peer;
    uint64_t number; /* among the peer's */
    struct request request;
    struct events events;
    const char *cancelled;               /* why, or NULL */
    bool has_tried_image, has_tried_box; /* an attempt to get that has been made on its behalf */

    struct pool *pool;
    struct tracker *tracker; /* NULL if files are not tracked */
    struct tracker_mark *mark;
    struct overseen_call overseen;
    int64_t overseen_until; /* after which what appears in a volume is no longer taken for its work */
    unsigned guard_topics;  /* what its verdict tells of the guards, if it fails */
    struct transcript *transcript;
    struct cell_box *box;
    struct cell_file file;
    int boxes_lost; /* that ended before they were given the request */
    bool is_forked;
    char *why_slow;              /* why a Python cell is not forked, or has to make an import itself */
    struct tracker *own_tracker; /* for a workspace of its own */
    struct box_load load;
    struct capture streams[2];
    struct claims claims;
    struct tool_calls tool_calls;
    bool is_in_init;  /* its kernel is new, and runs that code ahead of the cell */
    bool has_expired; /* its time is up, so nothing more is started for it */
    int64_t timeout;
    int64_t wait_until;  /* for its box to be built, and then for its first output */
    int64_t unannounced; /* when it began, on the wall clock, until the supervisor has been told */
    uint32_t process;    /* a live one's number, once its client has been told that it has started */
    int64_t next_look;   /* for a port that it waits for */
    bool awaits_room;    /* in its stdin, for a request that writes there */
    struct exchange *next;
};

/* Takes over the request, which is bad from then on if the peer cannot make it. */
struct exchange *exchange_new(struct peer *peer, struct request *request, struct pool *pool,
                              struct tracker *tracker);
/* The peer's kernel if it is a cell for that, or NULL. */
struct kernel *exchange_kernel(const struct exchange *exchange);

/* These four are for one that waits. */
bool exchange_awaits_template(struct exchange *exchange);
void exchange_start(struct exchange *exchange);
/* Answers it with a verdict, or an action with an error. `setting` may be NULL. */
void exchange_refuse(struct exchange *exchange, enum fault fault, const char *setting, const char *message);
/* Ends it with whatever answer it has been given. */
void exchange_end(struct exchange *exchange);

/* For one with a box: says what to poll, and returns when to look again even so. */
int64_t exchange_watch(const struct exchange *exchange, struct pollfd fds[BOX_FDS]);
void exchange_advance(struct exchange *exchange, const struct pollfd fds[BOX_FDS]);
/* For one with a box, after this process has not looked at it for that long. */
void exchange_excuse(struct exchange *exchange, int64_t span);
/* For one that runs: carries its tool calls to the client, and their answers to the box. */
void exchange_relay_tools(struct exchange *exchange);
/* For a live one. */
void exchange_signal(struct exchange *exchange, int signal);
/* For one in the background: it runs on, and its events go to that peer. */
void exchange_hand_over(struct exchange *exchange, struct peer *peer);
/* `why` is the fault's message, and must last. */
void exchange_cancel(struct exchange *exchange, const char *why);
/* In any phase. */
void exchange_free(struct exchange *exchange);

/* ---- Between exchange.c and exchange_start.c ---- */

void exchange_leave_queue(struct exchange *exchange);
void exchange_begin(struct exchange *exchange);
void exchange_run(struct exchange *exchange);
void exchange_run_after_init(struct exchange *exchange);
void exchange_replace_box(struct exchange *exchange, const char *why_slow);
void exchange_command(struct exchange *exchange, const char *next);
void exchange_feed(struct exchange *exchange);
void exchange_check_frames(struct exchange *exchange);
void exchange_take_output(struct exchange *exchange, int stream, const char *data, size_t len);
void exchange_announce(struct exchange *exchange);
