/* Private directories for one request alone, in place of the sandbox's: see --workspace-per-call. */
#pragma once

#include "sandbox/sandbox.h"
#include "workspace/changes.h"

struct own_dirs {
    uint32_t number;
    struct volumes mounts; /* the sandbox's, with other sources for the private ones */
};

struct own_dirs *own_dirs_new(const struct sandbox *sandbox);
/* Removes its directories. Takes NULL. */
void own_dirs_free(struct own_dirs *dirs);
/* Where such directories have what the sandbox has at `source`. */
char *own_dirs_path(const char *source, uint32_t number);
