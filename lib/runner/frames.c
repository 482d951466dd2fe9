#include "runner/frames.h"

#include <errno.h>
#include <stdint.h>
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

void frame_queue(struct frame_writer *writer, enum frame_kind kind, const struct buf *fields)
{
    size_t at = 0;
    do {
        size_t part = MIN(fields->len - at, PACKET_MAX - 1);
        uint32_t len = (uint32_t)part + 1;
        buf_add(&writer->packets, &len, sizeof len);
        buf_add(&writer->packets, &(char){(char)(at + part < fields->len ? FRAME_MORE : kind)}, 1);
        buf_add(&writer->packets, part ? fields->data + at : "", part);
        at += part;
    } while (at < fields->len);
}

bool frame_flush(struct frame_writer *writer, int fd)
{
    for (uint32_t len; writer->sent < writer->packets.len; writer->sent += sizeof len + len) {
        const char *next = writer->packets.data + writer->sent;
        memcpy(&len, next, sizeof len);
        if (send(fd, next + sizeof len, len, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
            continue;
        if (errno == EAGAIN)
            return true;
        break; /* the box is gone, and its verdict will say why */
    }
    buf_free(&writer->packets);
    writer->sent = 0;
    return false;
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
