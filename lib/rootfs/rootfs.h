/* Builds the box's tree of mounts, and moves this process into it. */
#pragma once

#include "rootfs/identity.h"
#include "spec/spec.h"

/* Opens the image's root directory, or returns -1 without an error for the host image. */
int rootfs_open_image(const struct box_spec *spec, int *image);
/* On return the host's files are out of reach, and the directory is the box's working directory. */
int rootfs_enter(const struct box_spec *spec, int image, const struct identity *identity,
                 bool caller_is_root);
