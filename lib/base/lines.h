/* Lines of a protocol over fds that a poll loop watches. Neither side waits, and neither changes the flags of
 * an fd that other processes share. */
#pragma once

#include <stdint.h>

#include "base/mem.h"

struct line_reader {
    int fd;
    size_t limit;
    struct buf pending;
    size_t start, scanned;
    bool skipping, ended;
};

enum line_status {
    LINE_NONE,     /* not yet: poll the fd, then call line_fill */
    LINE_READY,    /* never blank, without its end, NUL-terminated; it holds until the reader's next call */
    LINE_TOO_LONG, /* once for each line over the limit, which is skipped */
    LINE_END,
};

/* One read. */
void line_fill(struct line_reader *reader);
enum line_status line_next(struct line_reader *reader, char **line, size_t *len);
/* For a reader with nothing else to do, on an fd that blocks: waits for the next line that is not too long.
 * False at the end. */
bool line_await(struct line_reader *reader, char **line, size_t *len);

struct line_writer {
    int fd;
    bool is_socket, broken;
    struct buf queue;
    size_t sent;

    /* With this, a long queue goes on in a nameless file; and if that cannot be written, in memory. */
    bool may_spill;
    struct spill {
        bool has_file;
        int file;
        int64_t size, taken;
        struct buf rest;
    } spill;
};

/* The caller ignores SIGPIPE. A file or terminal is written as usual, and may block. */
struct line_writer line_writer_open(int fd);
/* Takes over `line`, as json_end returns it. */
void line_queue(struct line_writer *writer, char *line);
/* Writes what the fd takes now. Returns how much is left; poll for POLLOUT while there is any. */
size_t line_flush(struct line_writer *writer);
/* Whether a mebibyte or more is left. */
bool line_is_backed_up(const struct line_writer *writer);
/* It does not close the fd. */
void line_writer_free(struct line_writer *writer);
