/* A cell's calls of its client's tools: checked, passed on as events, and answered. The calls are untrusted,
 * and the answers are the client's own. */
#pragma once

#include "protocol/events.h"
#include "runner/frames.h"

struct tool_calls {
    const struct json *offered;      /* the request's "tools", or NULL */
    struct tool_call *first, *last;  /* those with no answer yet, in order */
    struct tool_call *next_to_start; /* among them: the first that the client has not heard of, or NULL */
    size_t count, weight;            /* of all that the cell has made */
    size_t running;                  /* that the client has heard of */
    int64_t running_since;           /* while there are any */
    int64_t time_owed;               /* to the cell's deadline; below 0 after an advance */
};

/* Whether that is a valid "tools" of a request or an open line. Takes NULL. */
int tools_check(const struct json *offered);

/* Takes the fields of a FRAME_TOOL_CALL. A call that is refused gets its answer in `to_box`. */
void tool_calls_take(struct tool_calls *calls, struct field fields, struct frame_writer *to_box);
/* Tells the client of as many waiting calls as may run now. */
void tool_calls_start(struct tool_calls *calls, const struct events *events,
                      const struct frame_writer *to_box);
/* Gives the running call of that number its result, as JSON text, or else an `error`. Any other number is
 * ignored, as its cell may have ended. */
void tool_calls_answer(struct tool_calls *calls, int64_t number, struct field result, const char *error,
                       struct frame_writer *to_box);
/* Gives that error to every call that has no answer. */
void tool_calls_fail(struct tool_calls *calls, const char *error, struct frame_writer *to_box);
/* At the cell's deadline: by how much to put that off for the time in tools, or 0. */
int64_t tool_calls_grant_time(struct tool_calls *calls);
void tool_calls_free(struct tool_calls *calls);
