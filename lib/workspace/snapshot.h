/* A workspace as a gzipped pax archive. Each of these prints one line about what it leaves out. */
#pragma once

#include "workspace/workspace.h"

/* `max_size` bounds the sum of the files' sizes. */
int snapshot_save(const struct workspace *workspace, const char *dest, int64_t max_size);
int snapshot_restore(const struct workspace *workspace, const char *source, int64_t max_size);

struct omissions {
    size_t count;
    char *first; /* "PATH (why)" */
};
void omissions_add(struct omissions *omissions, const char *path, const char *why);
/* Also frees them. */
void omissions_end(struct omissions *omissions, bool print);
