#pragma once

#include <sys/types.h>

/* Copies the directory `from` to a new `to` in `dir`, with modes, mtimes and hard links. Sets errno. */
int copy_tree(const char *from, int dir, const char *to);
/* Copies an open file to a new one. A `from` of -1 fails. Sets errno. */
int copy_file(int from, int dir, const char *path, mode_t mode);
