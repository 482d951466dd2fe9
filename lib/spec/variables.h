/* The variables that the caller asks for. */
#pragma once

#include "base/opt.h"

/* NAME=VALUE words. As in Docker, --env wins over --env-file wherever it stands. */
struct env_options {
    struct strv from_files, from_flags;
};
opt_parser opt_env;      /* NAME=VALUE, or NAME for the caller's value */
opt_parser opt_env_file; /* lines of those */
/* The value that a box would have for "NAME=" from these or from its image, or NULL. */
const char *variable_in_box(const struct strv *image, const struct env_options *given, const char *prefix);
