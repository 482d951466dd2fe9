/* Keeps a box that runs for long, a kernel's or a lasting one, in step with its volumes. The host may add
 * credentials or a repository, save a file anew, or remove a directory and with it the mount that is on it.
 */
#pragma once

#include "sandbox/oversight.h"

struct upkeep {
    uint64_t guards_version;
    uint64_t *sources; /* which file each mount was made from */
};

/* For a box that is about to be built, or is known to be as a new one would be. */
void upkeep_begin(struct upkeep *upkeep, const struct oversight *oversight);
/* Whether the box needs a look at all. It needs none if it has only kern's own directories. */
bool upkeep_is_needed(const struct upkeep *upkeep, const struct oversight *oversight);
/* `root` is the box's, and `mounts` its mount namespace. If this fails, the box must be ended. */
int upkeep_renew(struct upkeep *upkeep, const struct oversight *oversight, int root, int mounts);
