#include "runner/frames.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/socket.h>

void field_add(struct buf *fields, const void *data, size_t len)
{
    char prefix[24];
    buf_add(fields, prefix, (size_t)snprintf(prefix, sizeof prefix, "%zu:", len));
    buf_add(fields, data, len);
}

void field_add_text(struct buf *fields, const char *text)
{
    field_add(fields, text, strlen(text));
}

bool field_next(struct field *rest, struct field *field)
{
    size_t len = 0, digits = 0;
    for (; digits < rest->len && len <= rest->len && rest->data[digits] >= '0' && rest->data[digits] <= '9';
         digits++)
        len = len * 10 + (size_t)(rest->data[digits] - '0');
    if (!digits || digits == rest->len || rest->data[digits] != ':' || len > rest->len - digits - 1)
        return false;
    *field = (struct field){rest->data + digits + 1, len};
    *rest = (struct field){field->data + len, rest->len - digits - 1 - len};
    return true;
}

struct queued_frame {
    char kind;
    struct buf head, tail; /* which are sent as if joined */
    size_t sent;
    struct queued_frame *next;
};

void frame_queue(struct frame_writer *writer, enum frame_kind kind, struct buf *fields, struct buf *last)
{
    struct queued_frame **place = &writer->first;
    while (*place)
        place = &(*place)->next;
    if (last)
        buf_printf(fields, "%zu:", last->len);
    *place = xcalloc(1, sizeof **place);
    **place =
        (struct queued_frame){.kind = (char)kind, buf_take(fields), last ? buf_take(last) : (struct buf){0}};
}

static void drop_first(struct frame_writer *writer)
{
    struct queued_frame *frame = writer->first;
    writer->first = frame->next;
    buf_free(&frame->head);
    buf_free(&frame->tail);
    free(frame);
}

void frame_writer_free(struct frame_writer *writer)
{
    while (writer->first)
        drop_first(writer);
}

static struct iovec slice(const struct buf *buf, size_t from, size_t most)
{
    return from < buf->len ? (struct iovec){buf->data + from, MIN(buf->len - from, most)} : (struct iovec){0};
}

bool frame_flush(struct frame_writer *writer, int fd)
{
    if (writer->has_failed)
        frame_writer_free(writer);
    for (struct queued_frame *frame; (frame = writer->first);) {
        struct iovec head = slice(&frame->head, frame->sent, PACKET_MAX - 1);
        struct iovec tail = slice(&frame->tail, frame->sent - MIN(frame->sent, frame->head.len),
                                  PACKET_MAX - 1 - head.iov_len);
        size_t end = frame->sent + head.iov_len + tail.iov_len;
        bool is_last = end == frame->head.len + frame->tail.len;
        struct iovec parts[] = {{&(char){is_last ? frame->kind : FRAME_MORE}, 1}, head, tail};
        if (sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = COUNT(parts)},
                    MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
            /* A box that is gone has a verdict that says why. */
            writer->has_failed = errno != EAGAIN && errno != EPIPE && errno != ECONNRESET && fd >= 0;
            if (errno != EAGAIN)
                frame_writer_free(writer);
            break;
        }
        frame->sent = end;
        if (is_last)
            drop_first(writer);
    }
    return writer->first;
}

int frame_take(struct frame_reader *reader, const char *packet, size_t len)
{
    if (len <= TOKEN_LEN || memcmp(packet, reader->token, TOKEN_LEN) != 0)
        return 0;
    if (reader->complete) {
        reader->fields.len = 0;
        reader->too_long = false;
    }
    int kind = (unsigned char)packet[TOKEN_LEN];
    size_t part = len - TOKEN_LEN - 1;
    reader->complete = kind != FRAME_MORE;
    reader->too_long |= len > PACKET_MAX || part > FRAME_MAX - reader->fields.len;
    reader->dropped |= reader->too_long;
    if (reader->too_long)
        return 0;
    buf_add(&reader->fields, packet + TOKEN_LEN + 1, part);
    return reader->complete ? kind : 0;
}
