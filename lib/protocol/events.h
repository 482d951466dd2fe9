/* kern-cell's side of the conversation: one JSON line for each event. */
#pragma once

#include "base/json.h"
#include "base/lines.h"

/* A client that speaks another says so, and so does kern-cell. It rises when a client of the last would go
 * wrong. */
enum {
    PROTOCOL = 2
};

struct events {
    struct line_writer *writer;
    const struct json *id; /* of the request that is being answered, or NULL */
};

struct json_out *event_begin(const struct events *events, const char *name);
void event_end(const struct events *events, struct json_out *out);
/* `setting` is "" for none. */
void event_error(const struct events *events, const char *kind, const char *setting, const char *message);
/* Waits until all is written, or cannot be. */
void events_drain(const struct events *events);
