/* kern-cell's loop: requests in, events out, until its input ends or its reader is gone. */
#pragma once

#include "cell/listener.h"
#include "protocol/events.h"
#include "protocol/opening.h"
#include "protocol/scanner.h"
#include "sandbox/sandbox.h"

/* Serves fds 0 and 1 from a sandbox that is placed, and leaves its session. `input` reads fd 0, and is taken
 * over. An "open" line has yet to be answered. Returns the exit code, or -1 if it could not begin. */
int serve(struct sandbox *sandbox, struct scanner *input, const struct opening *opening);
/* The event that answers an "open" line, whether or not the sandbox is placed. `settings` are that client's.
 */
void serve_ready(const struct volumes *mounts, const struct sandbox *sandbox, const struct settings *settings,
                 const struct json *tools, const struct listener *listener, const struct events *events);
