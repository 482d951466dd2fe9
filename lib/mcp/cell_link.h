/* The kern-cell process behind the tools, which is replaced if it ends, and run_code's way through it. */
#pragma once

#include <poll.h>

#include "base/lines.h"
#include "mcp/child.h"
#include "mcp/message.h"

struct mcp_sandbox {
    const char *description, *project;
    bool has_kernel, has_draft, lasts, is_named;
    /* For kern-files. Where the sandbox lasts, each kern-cell gives its own when it is ready. */
    char *workspace;
    struct strv file_options;
    /* Is kern-cell in a new process, as if it had been sent an "open" line. Returns its exit code. */
    int (*serve)(void *context);
    void *context;
};

struct cell_link {
    struct mcp_sandbox *sandbox;
    /* Gets each event that answers a ticket, and NULL when no more will come of those that are out. */
    void (*on_event)(void *context, const struct json *event);
    void *context;
    enum {
        LINK_ABSENT,
        LINK_OPENING, /* it gets the image ready */
        LINK_IDLE,
        LINK_BUSY
    } state;
    struct child child;
    struct line_reader events;
    struct line_writer requests;
    int64_t since;    /* when the state began */
    char *progress;   /* the last such line, in this state */
    char *failure;    /* why it did not open, until a call has been told */
    const char *loss; /* what the model has yet to hear is gone, or NULL */
    int64_t tickets;
};

/* Afterwards it is opening, or has a failure. */
void link_open(struct cell_link *link);
/* The reply that uses up the failure. */
char *link_refuse(struct cell_link *link, const struct mcp_request *call);
/* When it is idle. */
void link_run(struct cell_link *link, const struct mcp_request *call);
/* When it is busy. It stays so until the verdict comes. */
void link_cancel(struct cell_link *link);
/* For a request beside run_code's, once it is open. Begins its object, with a new ticket as the id. */
struct json_out *link_begin(struct cell_link *link, int64_t *ticket);
void link_send(struct cell_link *link, struct json_out *request);
/* Cancels such a request. */
void link_withdraw(struct cell_link *link, int64_t ticket);
void link_close(struct cell_link *link);

enum {
    LINK_FDS = 2
};
/* Sends what is waiting, and says what to poll. */
void link_watch(struct cell_link *link, struct pollfd fds[LINK_FDS]);
/* Takes what the poll found. `call` is the one that it is busy with, or NULL if that was cancelled. Returns
 * the call's reply once there is one. Sets `*progressed` if there is a new line of progress. */
char *link_serve(struct cell_link *link, const struct pollfd fds[LINK_FDS], const struct mcp_request *call,
                 bool *progressed);
