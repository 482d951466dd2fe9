/* The languages of cells, one row each, and the programs that run a cell inside its box.
 *
 * A runner is embedded at build time. It finds its channel at RUNNER_FD: a blocking SOCK_SEQPACKET socket
 * that carries the frames of frames.h. It gets the greeting first, and then one FRAME_CELL or, as a kernel,
 * one after another. A language with no runner finds the cell's text there instead, as a file. */
#pragma once

#include <stdint.h>

#include "base/json.h"
#include "runner/frames.h"

enum {
    RUNNER_FD = 3
};

struct language {
    const char *name;
    const char *tool, *tool_summary; /* for a model that gets a tool for this language alone */
    char *const *command;
    const char *variable; /* NAME=VALUE, for the command alone; or NULL */
    /* Queues the runner's own code, with any bytecode that was kept for it. NULL if there is no runner. */
    void (*greet)(struct frame_writer *frames, struct field bytecode);
    bool can_wait;               /* for its cell: in a template's child, a prewarmed box or a kernel */
    const char *undefined_error; /* the name of the error for a variable that is not there, or NULL */
    const char *const *aliases;  /* or NULL */
    /* With a runner: the extension of a cell's file. Then pairs of a word by which code finds that file, and
     * the extension that it expects. */
    const char *extension, *const *own_files;
};

/* The first is the default. The last has no name. */
extern const struct language languages[];
/* By its name or an alias, in any case. NULL if there is none. Takes NULL. */
const struct language *language_find(const char *name);
/* "python, bash, sh, node or typescript". */
char *language_names(void);
/* An object with a member for each name and alias. */
void languages_put(struct json_out *out, const char *key);
/* Changes with the Python runner's source. */
uint64_t language_runner_stamp(void);
/* The shared object with which a Python template forks. */
struct field language_forker(void);
