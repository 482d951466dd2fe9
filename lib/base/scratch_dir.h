/* A directory on a disk for what one box writes to its root, where a tmpfs will not do. */
#pragma once

#include <stdbool.h>

/* Whether a directory can hold an overlay's changes. Before Linux 6.6 a tmpfs cannot, as it has no user
 * attributes, by which a directory that was removed is told from the image's. */
bool can_hold_changes(int dir);
/* In $TMPDIR or /var/tmp. It is locked for as long as the fd or a copy is open. -1 if neither will do. */
int scratch_dir_make(void);
/* Closes `*dir`, unless that is -1. It also removes those that a killed kern has left. */
void scratch_dir_remove(int *dir);
