#include "protocol/events.h"

#include <poll.h>

struct json_out *event_begin(const struct events *events, const char *name)
{
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_text(out, "event", name);
    if (events->id)
        json_put_value(out, "id", events->id);
    return out;
}

void event_end(const struct events *events, struct json_out *out)
{
    json_close_object(out);
    line_queue(events->writer, json_end(out));
}

void event_error(const struct events *events, const char *kind, const char *setting, const char *message)
{
    struct json_out *out = event_begin(events, "error");
    json_put_text(out, "kind", kind);
    json_put_text(out, "message", message);
    json_put_text(out, "setting", *setting ? setting : NULL);
    json_put_int(out, "protocol", PROTOCOL);
    event_end(events, out);
}

void events_drain(const struct events *events)
{
    while (line_flush(events->writer))
        poll(&(struct pollfd){events->writer->fd, POLLOUT, 0}, 1, -1);
}
