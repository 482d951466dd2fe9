/* A named sandbox is a kern-cell that is nobody's child. Whoever asks for that name is a client of it, and
 * starts it if it is not there. */
#pragma once

#include "base/lines.h"
#include "protocol/opening.h"
#include "sandbox/sandbox.h"

struct named_link {
    struct line_reader events; /* of the connection */
    struct json *ready;
    bool is_new; /* this process has started the sandbox */
};

/* Ahead of sandbox_check. Returns whether this client wants its answers in order. */
bool launcher_prepare(struct settings *settings);
/* For settings that sandbox_check has passed, or with `attach`, that have only a name. It passes on the lines
 * of a pull or a set-up meanwhile. If it fails, `opening` has the kind of the error. */
int launcher_open(struct named_link *link, struct sandbox *sandbox, struct opening *opening,
                  bool keeps_order);
/* Sends a line, and returns its answer. An error event is recorded as an error, and gives NULL. */
struct json *launcher_ask(struct named_link *link, const char *line, struct opening *opening);
/* Joins the connection to stdin and stdout, until the sandbox closes it. `unsent` was read from stdin
 * already. */
int launcher_relay(const struct named_link *link, struct buf unsent);
