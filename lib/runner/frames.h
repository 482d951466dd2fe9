/* What kern-cell and a runner say to each other.
 *
 * A frame is a kind and a run of fields, each written "LENGTH:BYTES". It travels as one or more packets of at
 * most PACKET_MAX bytes: all but the last have the kind FRAME_MORE, and the bytes after the kind are joined.
 *
 *   to the runner     KIND BYTES
 *   from the runner   TOKEN KIND BYTES
 *
 * The token is that of the current cell, or else NO_CELL. It is no secret from the code. It tells frames from
 * the noise of a cell that writes to every fd, and from what an earlier cell left behind. */
#pragma once

#include "base/mem.h"

enum {
    PACKET_MAX = 65000,
    TOKEN_LEN = 16,
    FRAME_MAX = 48 << 20 /* from the runner; a longer one is dropped */
};

#define NO_CELL "0000000000000000"

enum frame_kind {
    FRAME_MORE = '+',
    /* To the runner. */
    FRAME_GREETING = 'G', /* a NUL, and the code that the command line runs, all in one packet */
    FRAME_MODULES =
        'M', /* what a FRAME_BYTECODE had, or nothing; a NUL before each module's name and source */
    FRAME_TEMPLATE = 'T', /* the forker; the targets of the volumes, and of the tmpfs mounts, each with a NUL;
                             whether a FRAME_BYTECODE is wanted */
    FRAME_LEARN = 'L',    /* to a template: a module; a member of it, or nothing; "required", or nothing */
    FRAME_SERVE = 'V',    /* to a template, which answers with FRAME_PREMISES and then only forks */
    FRAME_WAIT = 'W',    /* the cell is some time off. If it has modules to preload, FRAME_PREMISES answers */
    FRAME_PRELOAD = 'P', /* modules to import ahead of the cell, which is next */
    FRAME_PLACE = 'H',   /* the directory for the runner's own files, where other calls share /dev/shm */
    FRAME_KERNEL = 'K',  /* empty; more than one cell may come */
    /* The token; the most pixels on an image's side, or 0; its file's name; the request's "tools", or
     * nothing; the code, in UTF-8. */
    FRAME_CELL = 'C',
    /* The call's tag; "result", "error", or "more" for a piece that others follow; that piece of the JSON or
     * the message. Each is one packet, so that a signal in the runner cannot leave half a frame behind. */
    FRAME_TOOL_ANSWER = 'A',
    FRAME_INTERRUPT = 'I', /* empty; a SIGINT follows, which may come before the cell has been taken up */
    /* From the runner. */
    FRAME_RESULT = 'R', /* a MIME type and its value, once or more; text in UTF-8, an image as its bytes */
    FRAME_ERROR = 'E', /* the name, value and traceback of an uncaught exception. A template's has only why it
                          is unfit */
    FRAME_TOOL_CALL = 'O', /* a tag; the tool's name; a JSON array and a JSON object of arguments */
    FRAME_COMPLETED = 'F', /* empty; the cell has run to its last line */
    FRAME_BYTECODE = 'B',  /* the runner's modules, compiled */
    FRAME_PREMISES = 'S',  /* as premises.h has them */
    /* The exit code, and from a kernel the most bytes that any of its ended children has held. All is
     * flushed: a kernel awaits its next cell, any other its end. */
    FRAME_DONE = 'D',
};

struct field {
    const char *data;
    size_t len;
};

void field_add(struct buf *fields, const void *data, size_t len);
void field_add_text(struct buf *fields, const char *text);
/* Cuts the first field off `rest`. Returns false at the end, and for anything malformed. */
bool field_next(struct field *rest, struct field *field);

/* Frames on their way to the runner. */
struct frame_writer {
    struct queued_frame *first;
    bool has_failed; /* a frame was lost, though the runner is there; so are all later ones */
};
/* Takes over both buffers. Unless `last` is NULL it is one more field, which is not copied however large it
 * is. */
void frame_queue(struct frame_writer *writer, enum frame_kind kind, struct buf *fields, struct buf *last);
void frame_writer_free(struct frame_writer *writer);
/* Sends what the socket takes without waiting. Returns whether any is left. */
bool frame_flush(struct frame_writer *writer, int fd);

struct frame_reader {
    char token[TOKEN_LEN + 1];
    struct buf fields;
    bool complete, too_long;
    bool dropped; /* some frame was too long */
};
/* Takes one packet. Returns the kind of the frame that it completes, whose fields are then in the reader, or
 * 0.
 */
int frame_take(struct frame_reader *reader, const char *packet, size_t len);
static inline struct field frame_fields(const struct frame_reader *reader)
{
    return (struct field){reader->fields.data, reader->fields.len};
}
