/* An inotify instance whose watches belong to entries of a file index, within a fair share of the user's
 * limits. These set errno and record no message. */
#pragma once

#include <sys/inotify.h>

#include "workspace/file_index.h"

struct watches;
/* `entry` is the one that is watched. If the watch has ended with this event, its `watch` is 0 already. */
typedef void watch_handler(void *context, struct entry *entry, const struct inotify_event *event);

/* Whether every change to the filesystem of `fd` passes through this kernel, and so raises an event. */
bool is_local_filesystem(int fd);

/* `path` is the workspace's, and stays the caller's. Returns NULL if no instance can be spared. */
struct watches *watches_open(const char *path, size_t most);
/* This can take 10 ms and more. */
void watches_close(struct watches *watches);
int watches_fd(const struct watches *watches);
/* The most that it may ever hold. */
size_t watches_limit(const struct watches *watches);

/* Watches the directory `dir` itself, or the file of that name in it. A file's watch ends at its first event.
 * Returns 1 if the entry did not have that watch, 0 if it did, and -1 with ENOSPC if none can be spared. */
int watches_add(struct watches *watches, struct entry *entry, int dir);
/* `watches` may be NULL if the entry has no watch. */
void watches_remove(struct watches *watches, struct entry *entry);

/* Handles the events that are queued by now. Returns false if the kernel has dropped some. */
bool watches_read(struct watches *watches, watch_handler *handle, void *context);

struct watch_news {
    bool events; /* there are some to read */
    bool mounts; /* something in the workspace may have been mounted or unmounted, which raises no event */
};
struct watch_news watches_poll(struct watches *watches);
