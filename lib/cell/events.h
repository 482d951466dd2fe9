/* kern-cell's side of the conversation: one JSON line for each event. */
#pragma once

#include "base/json.h"
#include "base/lines.h"

struct events {
    struct line_writer writer;
    const struct json *id; /* of the request that is being answered, or NULL */
};

struct json_out *event_begin(const struct events *events, const char *name);
void event_end(struct events *events, struct json_out *out);
/* Option names in `message` become the caller's. */
void event_error(struct events *events, const char *kind, const char *message);
/* Waits until all is written, or cannot be. */
void events_drain(struct events *events);
