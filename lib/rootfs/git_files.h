/* The settings that git finds in a box's /etc. A file that only appears empty is one that git ignores, and
 * refuses to add even by force, so that nobody commits what kern has made. */
#pragma once

#include "rootfs/layer.h"
#include "spec/settings.h"

/* Writes nothing for a box that has no directory of the host's. */
int git_files_write(struct layer *layer, const struct settings *settings);

/* Boxes share their root, so each adds to these files what git must know of its guards. The list ends in
 * NULL. */
extern const char *const git_warning_files[];
struct buf git_warning(const struct volumes *volumes, const char *file);
