/* Single files of a workspace, and the list of them. Each path is as the caller typed it. A size of -1 is
 * none. */
#pragma once

#include "workspace/changes.h"
#include "workspace/replacement.h"
#include "workspace/workspace.h"

struct read_bounds {
    int64_t max_bytes;
    int64_t first_line, lines; /* the first is line 1 */
};
/* Copies as much as the file held when it was opened. */
int file_read(const struct workspace *workspace, const char *given, struct read_bounds bounds, int to);
/* What tells the end of the input from the death of its writer. Each is -1 if it is not given. */
struct input_end {
    int64_t size;
    int confirm_fd; /* a byte comes there */
};
int file_write(const struct workspace *workspace, const char *given, struct input_end end, int from);
/* Returns how many places it has changed. */
int file_edit(const struct workspace *workspace, const char *given, const struct replacement *replacement);
/* Fills `files`, by path. If they are `incomplete`, the cause is recorded. */
int file_list(const struct workspace *workspace, const char *given, struct changes *files);
