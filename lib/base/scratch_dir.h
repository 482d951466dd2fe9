/* A directory on a disk for what a box writes outside its volumes, where a tmpfs will not do. */
#pragma once

#include <stdbool.h>

/* Whether a directory can hold an overlay's changes. Before Linux 6.6 a tmpfs cannot, as it has no user
 * attributes, by which a directory that was removed is told from the image's. */
bool can_hold_changes(int dir);
/* In the first of the `parents` that can hold those, and that with `needs_disk` is no tmpfs. It is locked for
 * as long as the fd or a copy is open. -1 if none will do. */
int scratch_dir_make(const char *const *parents, bool needs_disk);
/* Closes `*dir`, unless that is -1. It removes the directory if scratch_dir_make has made it, and also those
 * that a killed kern has left. */
void scratch_dir_remove(int *dir);
