/* A cell has a command of its own, so an image's Entrypoint cannot run ahead of each. It runs once, with
 * `env` for its command, and the cells get the variables that it has set. */
#pragma once

#include "spec/settings.h"

bool entrypoint_applies(const char *location, const struct settings *settings);
/* Adds each NAME=VALUE with a NUL after it. It warns if the Entrypoint does not run its command. */
void entrypoint_variables(const char *location, const struct settings *settings, struct buf *into);

enum {
    ENTRYPOINT_VARIABLE_MAX = 64 << 10
};
