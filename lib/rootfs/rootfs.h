/* Builds the box's tree of mounts, and moves this process into it. */
#pragma once

#include "rootfs/home.h"

/* Opens the image's root directory. For the host image, `*image` is -1. */
int rootfs_open_image(const struct box_spec *spec, int *image);
/* On return the host's files are out of reach, and the directory is the box's working directory. */
int rootfs_enter(const struct box_spec *spec, int image, const struct identity *identity,
                 const struct home *home, int host_proc);

/* Whether boxes may copy a root that one of them has built, or be built ahead of their use. */
bool rootfs_can_be_shared(const struct settings *settings, const struct image_dir *image);
/* For such a root: a number that changes when one built now would differ from one built before. */
uint64_t rootfs_state(const struct settings *settings, const struct image_dir *image);
/* Whether the box can write to anything that the disk cap covers. */
bool rootfs_has_disk_cap(const struct box_spec *spec);
/* If so, the supervisor is shown each such place. The second adds those that are no volume, and returns when
 * the program may write. */
int rootfs_show_volume(int source);
int rootfs_finish_showing(const struct box_spec *spec);
