/* The state that kern-cell's loop (serve.c) shares with its queue of requests (queue.c). */
#pragma once

#include "cell/exchange.h"
#include "cell/listener.h"
#include "sandbox/preparer.h"

struct server {
    struct sandbox *sandbox;
    struct supervisor supervisor;
    struct preparer preparer;
    struct pool pool;
    struct tracker *tracker; /* NULL if files are not tracked */
    struct listener listener;

    struct peer *peers, *first; /* the first is stdin and stdout, and stays */
    size_t peer_count;
    struct peer *nobody; /* in no list: it has the processes in the background whose clients are gone */
    struct exchange *exchanges, **last; /* in the order of their coming, and the end of that list */

    size_t running_max; /* by the setting, and by the fds that there are */
    size_t seats;
    int64_t look_again; /* at the load, while it holds a request back; otherwise NEVER */
    bool is_opened;     /* by an "open" line, so that progress goes out as events */
    bool was_ready;     /* to a client */
    bool is_closing;    /* no request is taken any more */
    int64_t give_up;    /* after a signal, on those who do not read their verdicts; otherwise NEVER */
    int64_t idle_since; /* when it last had a request */
    int64_t polled_at;  /* when it last looked at its boxes */
    int exit_code;
};

/* Puts up what kern-ps shows of it. */
void serve_sign(const struct server *server);

/* Takes over the request. */
void queue_add(struct server *server, struct peer *peer, struct request *request);
/* Takes the peer's lines that have come, as far as there is room. */
void queue_read(struct server *server, struct peer *peer);
/* Starts or answers each request whose turn it is, and forgets those that are over. Returns whether it did
 * any of that. */
bool queue_advance(struct server *server);
/* For these two, a `peer` of NULL stands for all. */
void queue_cancel_all(struct server *server, const struct peer *peer, const char *why);
/* Ends its requests with no answer, and forgets them. */
void queue_drop(struct server *server, const struct peer *peer);
/* Passes a line from the pull or the set-up to whoever waits for it. `server` is a struct server. */
void queue_tell_progress(void *server, char *line);
