#include "base/lines.h"

#include <sys/param.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/session_root.h"

enum {
    CHUNK = 64 << 10,
    BACKLOG = 1 << 20
};

/* Moves what is unread to the front, and gives back the room that a long line took. */
static void drop_front(struct buf *buf, size_t count)
{
    if (buf->room > (size_t)4 * CHUNK && buf->len - count < buf->room / 4) {
        struct buf rest = {0};
        buf_add(&rest, buf->data + count, buf->len - count);
        buf_free(buf);
        *buf = rest;
    } else {
        buf->len -= count;
        memmove(buf->data, buf->data + count, buf->len + 1);
    }
}

static void forget_served(struct line_reader *reader)
{
    if (!reader->start)
        return;
    drop_front(&reader->pending, reader->start);
    reader->scanned -= reader->start;
    reader->start = 0;
}

void line_fill(struct line_reader *reader)
{
    static char chunk[CHUNK];
    forget_served(reader);
    ssize_t len = read(reader->fd, chunk, sizeof chunk);
    if (len > 0)
        buf_add(&reader->pending, chunk, (size_t)len);
    else if (len == 0 || (errno != EAGAIN && errno != EINTR))
        reader->ended = true;
}

static bool is_blank(const char *line, size_t len)
{
    size_t mark = str_after(line, "\xef\xbb\xbf") ? 3 : 0;
    return mark + strspn(line + mark, " \t\r") == len;
}

enum line_status line_next(struct line_reader *reader, char **line, size_t *len)
{
    struct buf *pending = &reader->pending;
    while (reader->start < pending->len) {
        char *end = memchr(pending->data + reader->scanned, '\n', pending->len - reader->scanned);
        size_t stop = end ? (size_t)(end - pending->data) : pending->len;
        bool skipped = reader->skipping, too_long = stop - reader->start > reader->limit;
        reader->scanned = stop + (end != NULL);
        if (!end && !reader->ended && !skipped && !too_long)
            break;
        *line = pending->data + reader->start;
        *len = stop - reader->start;
        pending->data[stop] = '\0';
        reader->start = reader->scanned;
        reader->skipping = !end && (skipped || too_long);
        if (!skipped && too_long)
            return LINE_TOO_LONG;
        if (!skipped && !is_blank(*line, *len))
            return LINE_READY;
    }
    forget_served(reader);
    return reader->ended ? LINE_END : LINE_NONE;
}

struct line_writer line_writer_open(int fd)
{
    struct stat info = {0};
    fstat(fd, &info);
    /* Opening a pipe again gives flags of one's own. */
    int own = S_ISFIFO(info.st_mode) ? open(fd_link(fd).path, O_WRONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    return (struct line_writer){.fd = own < 0 ? fd : own, .is_socket = S_ISSOCK(info.st_mode)};
}

bool line_is_backed_up(const struct line_writer *writer)
{
    return writer->queue.len - writer->sent > BACKLOG || writer->spill.has_file || writer->spill.rest.len;
}

static void spill_add(struct spill *spill, const char *data, size_t len)
{
    if (!spill->has_file && !spill->rest.len)
        spill->has_file = (spill->file = open_nameless()) >= 0;
    if (spill->has_file && !spill->rest.len && write_all(spill->file, data, len) == 0)
        spill->size += (int64_t)len;
    else
        buf_add(&spill->rest, data, len);
}

static void spill_free(struct spill *spill)
{
    if (spill->has_file)
        close(spill->file);
    buf_free(&spill->rest);
    *spill = (struct spill){0};
}

/* For a queue that is all sent. */
static void refill(struct line_writer *writer)
{
    static char chunk[CHUNK];
    struct spill *spill = &writer->spill;
    if (spill->taken < spill->size) {
        ssize_t len = pread(spill->file, chunk, (size_t)MIN(CHUNK, spill->size - spill->taken), spill->taken);
        writer->broken = len <= 0;
        writer->queue.len = writer->sent = 0;
        buf_add(&writer->queue, chunk, (size_t)MAX(0, len));
        spill->taken += len;
    } else if (spill->has_file || spill->rest.len) {
        buf_free(&writer->queue);
        writer->queue = buf_take(&spill->rest);
        writer->sent = 0;
        spill_free(spill);
    }
}

void line_queue(struct line_writer *writer, char *line)
{
    if (!writer->broken && writer->may_spill && line_is_backed_up(writer))
        spill_add(&writer->spill, line, strlen(line));
    else if (!writer->broken)
        buf_add(&writer->queue, line, strlen(line));
    free(line);
}

void line_writer_free(struct line_writer *writer)
{
    buf_free(&writer->queue);
    spill_free(&writer->spill);
}

size_t line_flush(struct line_writer *writer)
{
    struct buf *queue = &writer->queue;
    while (writer->sent < queue->len && !writer->broken) {
        const char *data = queue->data + writer->sent;
        size_t len = queue->len - writer->sent;
        ssize_t written = writer->is_socket ? send(writer->fd, data, len, MSG_DONTWAIT | MSG_NOSIGNAL)
                                            : write(writer->fd, data, len);
        if (written < 0 && errno == EAGAIN)
            break;
        writer->broken = written < 0 && errno != EINTR;
        writer->sent += written > 0 ? (size_t)written : 0;
        if (writer->sent == queue->len)
            refill(writer);
    }
    if (writer->broken)
        writer->sent = queue->len;
    if (writer->sent > queue->len / 2) {
        drop_front(queue, writer->sent);
        writer->sent = 0;
    }
    return queue->len - writer->sent;
}

bool line_await(struct line_reader *reader, char **line, size_t *len)
{
    enum line_status status;
    while ((status = line_next(reader, line, len)) != LINE_READY && status != LINE_END)
        if (status == LINE_NONE)
            line_fill(reader);
    return status == LINE_READY;
}
