/* The settings of an "open" line, which are the SDKs' arguments, as kern-cell's options. */
#pragma once

#include "base/json.h"

/* Adds the options to `words`, and has facts_reword use the settings' names from now on. "image", "check" and
 * "join" are only checked for their types. */
int settings_translate(const struct json *settings, struct strv *words);
