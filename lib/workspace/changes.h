/* Which regular files of a workspace a request created or modified. */
#pragma once

#include <stdint.h>

#include "base/mem.h"

struct change {
    char *path; /* from the workspace's root */
    int64_t size;
    bool created;
};

struct changes {
    struct change *items; /* by path */
    size_t count;
    bool incomplete; /* part of the tree could not be read, or there was more than can be listed */
};

struct tracker;
/* `workspace` stays the caller's, and must stay open. */
struct tracker *tracker_new(int workspace);
/* Before each request. */
void tracker_begin(struct tracker *tracker);
/* After it. A box may still be changing the tree. */
struct changes tracker_end(struct tracker *tracker);
void tracker_free(struct tracker *tracker);
/* By path, and each path once. */
void changes_sort(struct changes *changes);
void changes_free(struct changes *changes);
