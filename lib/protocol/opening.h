/* The first line of a client that gives its settings in JSON. */
#pragma once

#include "spec/settings.h"

struct opening {
    bool is_open_line; /* false for settings from the command line */
    bool check, listen, attach;
    const struct json *resume; /* or NULL */
    const struct json *tools;  /* for the description alone; or NULL */
    const char *error_kind;    /* of the event, if it fails */
};

/* Applies an "open" object to the settings, and has messages use its words from now on. `applet` reads its
 * "args". The object must outlast the settings. */
int opening_read(struct opening *opening, const struct json *open, struct settings *settings,
                 const struct applet *applet);
/* For a connection's own "open" object, which may give it a kernel, that kernel's `init_code`, a default
 * deadline, and answers in order.
 */
int opening_read_connection(const struct json *open, struct settings *settings, char **init_code);
