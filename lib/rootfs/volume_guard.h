/* Inside an allowed volume: credentials and private workspaces appear empty, and .git is read-only. */
#pragma once

#include "spec/volume.h"

/* `mount` is the attached volume. A name that another of `all` is mounted on is left to that one. */
int volume_guard(int mount, const struct volume *volume, const struct volumes *all, int empty_dir,
                 int empty_file);
/* Stirs in what decides which files a box mounts and guards. No source may have a symlink in its path. */
uint64_t volume_guard_state(const struct volumes *volumes, const char *workdir, uint64_t state);
