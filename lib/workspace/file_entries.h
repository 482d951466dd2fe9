/* Entries of any kind in a workspace: what they are, and making and removing them. Each path is as the caller
 * typed it. */
#pragma once

#include "workspace/workspace.h"

/* Writes one line of JSON. It follows a last symlink, unless that dangles. */
int file_stat(const struct workspace *workspace, const char *given, int to);
/* Writes such a line for each entry of a directory, by name, and follows none of them. */
int file_dir(const struct workspace *workspace, const char *given, int to);
/* Writes the absolute path in a box, with every symlink resolved, as a line. Missing names are kept. */
int file_realpath(const struct workspace *workspace, const char *given, int to);
int file_make_dir(const struct workspace *workspace, const char *given);
/* Removes nothing if the tree holds a mount, or anything that is guarded. */
int file_remove(const struct workspace *workspace, const char *given);
