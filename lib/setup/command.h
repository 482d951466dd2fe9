/* The box in which a set-up's command runs, and what to tell the user if it fails. */
#pragma once

#include "setup/setup_files.h"

/* `image` is the directory that the command is to change. */
int setup_run_command(const struct setup *setup, const char *image, const char *workdir);
