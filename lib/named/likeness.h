/* Whether a named sandbox is what a client would have made. */
#pragma once

#include "spec/settings.h"

/* Adds "options" to a `ready` event: the settings that have no JSON key. */
void likeness_put_options(const struct settings *settings, struct json_out *out);
/* The error names each setting in which that event differs from them. */
int likeness_check(const struct settings *settings, const struct json *ready);
