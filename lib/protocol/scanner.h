/* Reads kern-cell's request lines as they arrive, so that a long one is never held whole. A line is one JSON
 * object. Blank lines, a byte-order mark and CRLF are ignored, and a newline ends a line even in a string. */
#pragma once

#include "base/json.h"
#include "base/lines.h"
#include "protocol/spool.h"

#define REQUEST_EXAMPLE "as in {\"code\":\"print(1)\"}"

struct scanned_line {
    /* An object, in which the strings of "code", "result", "stdin" and "stdin_base64" are empty. With a
     * complaint it serves to find the id: it is NULL for bad JSON, and only the line's start if a limit was
     * passed. */
    struct json *tree;
    char *complaint;    /* If the line is bad, this says why, and `code` and `input` are empty. */
    struct buf code;    /* Its `data` is NULL unless "code" or "result" was a string. */
    struct spool input; /* from "stdin" and "stdin_base64" */
    size_t weight;      /* the bytes that the line holds, in memory and in the spool */
};

/* In bytes, but for `values`. `rest` is all of a line that is neither code nor stdin. */
struct scanner_limits {
    int64_t code, input, rest, values;
};

struct scanner *scanner_new(int fd);
/* Replaces the limits that kern-cell(1) gives. */
void scanner_set_limits(struct scanner *scanner, struct scanner_limits limits);
/* One read. Call it only after scanner_next gave LINE_NONE. An error is also the end of the input. */
int scanner_fill(struct scanner *scanner);
/* Returns LINE_NONE, LINE_END, or LINE_READY with a line that the caller then owns. A line that passes a
 * limit is ready at once, and what follows of it is skipped. */
enum line_status scanner_next(struct scanner *scanner, struct scanned_line *line);
/* From now on, a last line with no newline is dropped. By default it counts as a line. */
void scanner_drop_unfinished(struct scanner *scanner);
/* Between lines: takes what has been read beyond the last. */
struct buf scanner_take_rest(struct scanner *scanner);
void scanned_line_free(struct scanned_line *line);
/* Leaves the fd open. */
void scanner_free(struct scanner *scanner);
