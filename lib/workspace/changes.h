/* Which regular files of a workspace a request created, modified or deleted. */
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
    struct strv deleted;
    bool incomplete; /* part of the tree could not be read, or there was more than can be listed */
};

struct tracker;
struct tracker_mark;

/* `path` is the workspace's absolute path, which holds no symlink. This is cheap, and does no walk. */
struct tracker *tracker_new(const char *path);
/* Before a request. Any number of marks may be open at once. */
struct tracker_mark *tracker_begin(struct tracker *tracker);
/* After it. This frees the mark. A box may still be changing the tree. */
struct changes tracker_end(struct tracker *tracker, struct tracker_mark *mark);
/* Frees the mark with no answer. */
void tracker_cancel(struct tracker *tracker, struct tracker_mark *mark);
/* An fd for the caller's poll loop, or -1. It may change from call to call. */
int tracker_fd(const struct tracker *tracker);
/* For when that fd is readable. Without this the kernel's queue may overflow, which costs a walk. */
void tracker_drain(struct tracker *tracker);
/* Also frees the marks that are still open. `tracker` may be NULL. */
void tracker_free(struct tracker *tracker);
/* For tests, which steer how it finds changes and check what it keeps. */
struct survey *tracker_survey(struct tracker *tracker);

/* A number that changes whenever anything in the workspace may have. It costs one system call, or none. */
uint64_t tracker_news(struct tracker *tracker);

/* Past a limit, these make the list incomplete. */
void changes_add(struct changes *changes, const char *path, int64_t size, bool created);
void changes_add_deleted(struct changes *changes, const char *path);
/* By path, and each path once. */
void changes_sort(struct changes *changes);
void changes_free(struct changes *changes);
