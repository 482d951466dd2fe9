/* The part of a box's tree that its siblings can share. It is put together on a staging tmpfs:
 *
 *   layer/   the box's own layer (layer.h)
 *   work/    overlayfs's, for --writable
 *   root/    where the merged root is mounted, with its /dev
 *   empty, empty.d/   to cover things with */
#pragma once

#include "rootfs/identity.h"
#include "rootfs/layer.h"
#include "spec/spec.h"

/* Its fds are left open: PID 1 closes them all at once, and the program never inherits them. */
struct stage {
    int dir, root, empty_dir, empty_file;
    int dev; /* still writable, for more mount points; -1 in a copy */
    struct layer layer;
    int scratch;       /* on a disk, for what is written to the root; usually -1 */
    bool is_makeshift; /* the root has no overlay, though it should */
    struct stage_sources *sources;
};

/* `image` is -1 for the host image. Opens what the root is made of, and lays out the layer on `tmpfs`. That
 * is attached over the host's /dev, which always exists, so the volumes must be open already. */
int stage_begin(struct stage *stage, const struct box_spec *spec, int image, const struct identity *identity,
                int tmpfs);
/* Once the layer has every mount point. */
int stage_mount_root(struct stage *stage, const struct box_spec *spec);
/* Makes the stage all that this mount namespace has, and returns the namespace. `proc` is the host's /proc.
 */
int stage_keep(const struct stage *stage, int proc);
/* Moves this process into a copy of such a namespace. */
int stage_copy(struct stage *stage, int namespace, int image);

/* Opens a directory, or a file to mount on, at a resolved path of the root. It is made if it is missing. */
int stage_open_point(const struct stage *stage, const char *point, bool is_dir);
