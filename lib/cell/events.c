#include "cell/events.h"

#include <poll.h>

#include "text/facts.h"

struct json_out *event_begin(const struct events *events, const char *name)
{
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_text(out, "event", name);
    if (events->id)
        json_put_value(out, "id", events->id);
    return out;
}

void event_end(struct events *events, struct json_out *out)
{
    json_close_object(out);
    line_queue(&events->writer, json_end(out));
}

void event_error(struct events *events, const char *kind, const char *message)
{
    struct json_out *out = event_begin(events, "error");
    scoped_str reworded = facts_reword(message);
    json_put_text(out, "kind", kind);
    json_put_text(out, "message", reworded);
    event_end(events, out);
}

void events_drain(struct events *events)
{
    while (line_flush(&events->writer))
        poll(&(struct pollfd){events->writer.fd, POLLOUT, 0}, 1, -1);
}
