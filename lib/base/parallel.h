/* Brief work that the cores can share. */
#pragma once

#include <stddef.h>

/* Calls `work` once for each index from `first` up to `end`, in any order, and in several threads if there
 * are at least `share` for each. They are gone when this returns. */
void in_parallel(size_t first, size_t end, size_t share, void (*work)(void *context, size_t index),
                 void *context);
