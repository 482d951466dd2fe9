/* Takes entries out of a draft, so that the folder shows through again. The caller holds the writing lock
 * alone. */
#pragma once

#include "draft/entries.h"

/* Removes each entry that is `unwanted`, if all beneath it is too. One in a directory that the draft has
 * replaced stays while that does. Unless `by_force`, so does a file that a kernel has open. Sets errno. */
int entries_prune(const struct draft *draft, const struct draft_entries *entries, const bool *unwanted,
                  bool by_force);
