/* What a set-up's command leaves in its directory. */
#pragma once

#include "setup/setup_files.h"

/* That directory, at the top of the image. It holds the set-up files, and is not kept. */
#define FILES_DIR ".kern-setup"

/* Keeps Node's packages, and adds their programs to the PATH in `env`. It warns of anything else. */
int setup_clear_up(const struct setup *setup, int root, struct strv *env);
