/* The box's /proc and /dev. */
#pragma once

#include <stdbool.h>

enum {
    DEVICE_COUNT = 6
};

/* Copies of the host's harmless device nodes, as a user namespace cannot make any. */
int devices_borrow(int nodes[DEVICE_COUNT]);
/* Returns the mount, still writable, for more mount points. */
int dev_mount(int root, const int nodes[DEVICE_COUNT]);
int ptys_mount(int root);
/* The kernel allows a new /proc only where the host's is in sight, so it is made ahead of its mounting. */
int proc_make(void);
/* `empty_dir` and `empty_file` cover what must not be read. */
int proc_mount(int proc, int root, int empty_dir, int empty_file, bool caller_is_root);
