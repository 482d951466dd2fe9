#include "protocol/capture.h"

#include <sys/param.h>

#include "base/base64.h"
#include "base/units.h"
#include "base/utf8.h"

struct capture capture_new(const char *name, int64_t limit)
{
    int64_t tail = MIN(limit / 2, MIB);
    return (struct capture){.name = name, .head_left = limit - tail, .tail_max = (size_t)tail};
}

struct capture capture_new_tail(int64_t limit)
{
    return (struct capture){.tail_max = capture_new(NULL, limit).tail_max};
}

static struct json_out *begin_piece(const struct capture *capture, const struct events *events,
                                    const char *data, size_t len)
{
    struct json_out *out = event_begin(events, capture->name);
    if (utf8_valid(data, len) == len) {
        json_put_span(out, "text", data, len);
    } else {
        scoped_buf encoded = {0};
        base64_encode(&encoded, data, len);
        json_put_span(out, "base64", encoded.data, encoded.len);
    }
    return out;
}

static void send_piece(const struct capture *capture, const struct events *events, const char *data,
                       size_t len)
{
    if (!len && !capture->skipped)
        return;
    struct json_out *out = begin_piece(capture, events, data, len);
    if (capture->skipped)
        json_put_int(out, "skipped", capture->skipped);
    if (capture->is_live && !capture->head_left)
        json_put_bool(out, "repeated", true);
    event_end(events, out);
}

static void send_passing(const struct capture *capture, const struct events *events, size_t len)
{
    struct json_out *out = begin_piece(capture, events, capture->held.data + capture->held.len - len, len);
    json_put_bool(out, "passing", true);
    event_end(events, out);
}

static void drop(struct buf *held, size_t count)
{
    held->len -= count;
    memmove(held->data, held->data + count, held->len);
}

/* A cut never splits a character. */
static void trim_tail(struct capture *capture)
{
    struct buf *held = &capture->held;
    if (held->len <= capture->tail_max)
        return;
    size_t cut = held->len - capture->tail_max;
    for (int i = 0; i < 3 && cut < held->len && (held->data[cut] & 0xc0) == 0x80; i++)
        cut++;
    drop(held, cut);
    capture->skipped += (int64_t)cut;
}

void capture_add(struct capture *capture, const struct events *events, const char *data, size_t len)
{
    struct buf *held = &capture->held;
    buf_add(held, data, len);
    if (capture->head_left) {
        bool fills = (int64_t)held->len >= capture->head_left;
        size_t room = fills ? (size_t)capture->head_left : held->len;
        size_t whole = room - utf8_unfinished(held->data, room);
        send_piece(capture, events, held->data, whole);
        drop(held, whole);
        capture->head_left = fills ? 0 : capture->head_left - (int64_t)whole;
        capture->tail_max += fills ? room - whole : 0;
        len = held->len;
    }
    if (capture->is_live && !capture->head_left && len)
        send_passing(capture, events, len);
    if (!capture->head_left && held->len > 2 * capture->tail_max)
        trim_tail(capture);
}

void capture_note_cut(struct capture *capture, struct capture *tail, const struct events *events)
{
    trim_tail(tail);
    tail->name = capture->name;
    send_piece(tail, events, "", 0);
    capture->was_cut = tail->skipped;
}

bool capture_end(struct capture *capture, const struct events *events)
{
    if (!capture->head_left)
        trim_tail(capture);
    send_piece(capture, events, capture->held.data, capture->held.len);
    buf_free(&capture->held);
    return capture->skipped || capture->was_cut;
}
