#pragma once

/* Copies the directory `from` to a new `to` in `dir`, with modes, mtimes and hard links. Sets errno. */
int copy_tree(const char *from, int dir, const char *to);
