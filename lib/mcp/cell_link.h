/* run_code: the kern-cell process behind it, which is replaced if it ends. */
#pragma once

#include <poll.h>

#include "base/lines.h"
#include "mcp/child.h"
#include "mcp/message.h"

struct mcp_sandbox {
    const char *description, *workspace, *project;
    bool has_kernel, has_draft;
    struct strv file_options; /* for kern-files */
    /* Is kern-cell in a new process, as if it had been sent an "open" line. Returns its exit code. */
    int (*serve)(void *context);
    void *context;
};

struct cell_link {
    const struct mcp_sandbox *sandbox;
    enum {
        LINK_ABSENT,
        LINK_OPENING, /* it gets the image ready */
        LINK_IDLE,
        LINK_BUSY
    } state;
    struct child child;
    struct line_reader events;
    struct line_writer requests;
    int64_t since;   /* when the state began */
    char *progress;  /* the last such line, in this state */
    char *failure;   /* why it did not open, until a call has been told */
    bool state_lost; /* the model has yet to hear that */
};

/* Afterwards it is opening, or has a failure. */
void link_open(struct cell_link *link);
/* The reply that uses up the failure. */
char *link_refuse(struct cell_link *link, const struct mcp_request *call);
/* When it is idle. */
void link_run(struct cell_link *link, const struct mcp_request *call);
/* When it is busy. It stays so until the verdict comes. */
void link_cancel(struct cell_link *link);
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
