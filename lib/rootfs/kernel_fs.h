/* The box's /proc and /dev. There is no /sys. */
#pragma once

#include <stdbool.h>

enum {
    DEVICE_COUNT = 6
};

/* Copies of the host's harmless device nodes, as a user namespace cannot make any. */
int devices_borrow(int nodes[DEVICE_COUNT]);
/* Returns the mount, still writable, for more mount points. */
int dev_mount(int root, const int nodes[DEVICE_COUNT]);
/* `empty_dir` and `empty_file` cover what must not be read. */
int proc_mount(int root, int empty_dir, int empty_file, bool caller_is_root);
