/* The programs that run a cell inside its box. They are embedded at build time.
 *
 * A runner finds its channel at RUNNER_FD: a blocking SOCK_SEQPACKET socket that carries the frames of
 * frames.h. It gets the greeting first, and then one FRAME_CELL or, as a kernel, one after another. */
#pragma once

#include "base/mem.h"

enum {
    RUNNER_FD = 3
};

/* For a Python runner's environment. Python 3.13 and 3.14 import linecache before they run -c, and without
 * this they would take it from the workspace. */
#define RUNNER_VARIABLE "PYTHONSAFEPATH=kern"

/* `language` is "python" or "node". */
void runner_program(const char *language, struct strv *argv);
/* Adds the fields of the FRAME_GREETING. */
void runner_greeting(const char *language, bool kernel, const struct strv *preload, struct buf *fields);
