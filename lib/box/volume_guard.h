/* Inside an allowed volume: credentials appear empty, and .git is read-only. */
#pragma once

#include "box/volume.h"

/* `mount` is the attached volume. A name that another of `all` is mounted on is left to that one. */
int volume_guard(int mount, const struct volume *volume, const struct volumes *all, int empty_dir,
                 int empty_file);
