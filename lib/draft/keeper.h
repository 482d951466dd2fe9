/* The process that has a draft mounted, in a mount namespace of its own. Two overlays on one upper directory
 * would not see each other's changes, so every box, file call and sandbox gets a copy of this one mount. It
 * is nobody's child, and ends when its last user has hung up. */
#pragma once

#include "draft/draft.h"

#define KEEPER_LOCK "keeper"

/* Sets the draft's `keeper`, unless there is such a process already. */
int draft_keeper_start(struct draft *draft);
