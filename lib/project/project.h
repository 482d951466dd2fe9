/* --project: a folder at its own path, with what its git and its interpreters need from elsewhere. */
#pragma once

#include "spec/settings.h"

/* Resolves the setting, and refuses what may not be a volume. */
int project_check(struct settings *settings);
/* After that: adds what comes along to `volumes`, and fills in `of_project`. The folder itself is left to the
 * caller. `on_host` says whether the image has the host's /usr. */
void project_gather(struct settings *settings, bool on_host, struct volumes *volumes);
/* For a single run: does all of that, mounts the folder, and carries out --draft. */
int project_mount(struct settings *settings, bool on_host);
