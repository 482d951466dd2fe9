/* The program's environment. Nothing of the host's gets in unless an option names it. */
#pragma once

#include "base/image_dir.h"
#include "base/opt.h"

/* NAME=VALUE words. As in Docker, --env wins over --env-file wherever it stands. */
struct env_options {
    struct strv from_files, from_flags;
};
opt_parser opt_env;      /* NAME=VALUE, or NAME for the caller's value */
opt_parser opt_env_file; /* lines of those */

/* The rows for an applet's table. */
#define ENV_OPTION_ROWS(dest)                                                                                \
    {"env", 'e', "NAME[=VALUE]", opt_env, dest, "set a variable; NAME alone passes on the caller's value"},  \
    {                                                                                                        \
        "env-file", 0, "FILE", opt_env_file, dest, "set the variables that FILE lists, one to a line"        \
    }

int env_apply(const struct env_options *options);

struct box_spec;
struct identity;
/* Replaces this process's environment with the box's: kern's defaults, then the image's, then the options. */
int env_enter_box(const struct box_spec *spec, const struct identity *identity, int proxy_port);
