/* Writing a draft back to its folder, or dropping it. With no `paths`, each is for the whole draft. They are
 * resolved, and start at the folder. */
#pragma once

#include "draft/draft.h"

/* Changes nothing if the host has changed one of the files too, unless `by_force`. If it is interrupted,
 * doing it again finishes it. `left` gets a line for each change that is withheld. */
int draft_apply(const struct draft *draft, const struct strv *paths, bool by_force, struct strv *conflicts,
                struct strv *left);
int draft_discard(const struct draft *draft, const struct strv *paths);
