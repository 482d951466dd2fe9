/* The box's /sys: the host's CPUs, and the box's caps in the files where a cgroup would have them. */
#pragma once

#include "rootfs/layer.h"
#include "spec/caps.h"

int sys_lay_out(struct layer *layer, const struct caps *caps);
/* `needs_own_mount` is for a root that can be written, or that does not show the layer. */
int sys_mount(int root, int layer, bool needs_own_mount);
/* In the box, from a process that is in its cgroup and has CAP_SYS_ADMIN: mounts the real cgroup over those
 * files, for a program that goes by the list of mounts. Returns 0 if it cannot be shown, and 1 if it is. */
int sys_show_cgroup(const struct caps *caps);
