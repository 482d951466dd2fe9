/* Inside an allowed volume: credentials and private workspaces appear empty, and .git is read-only. */
#pragma once

#include "spec/volume.h"

/* `mount` is the attached volume. A name that another of `all` is mounted on is left to that one. */
int volume_guard(int mount, const struct volume *volume, const struct volumes *all, int empty_dir,
                 int empty_file);
/* A number that changes when a box built now would mount or guard other files than one built before. */
uint64_t volume_guard_state(const struct volumes *volumes);
