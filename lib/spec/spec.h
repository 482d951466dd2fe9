/* What a box's PID 1 is asked to build. */
#pragma once

#include <sched.h>

#include "base/id_map.h"
#include "base/image_dir.h"
#include "spec/settings.h"

enum root_source {
    ROOT_OWN,      /* the box builds one */
    ROOT_TO_SHARE, /* it builds one, and sends it to the supervisor for its siblings */
    ROOT_SHARED,   /* it copies `shared_root` */
};

struct box_spec {
    const struct settings *settings;
    struct image_dir image;
    struct caps caps;
    bool awaits_caps; /* from the supervisor that has forked it; a chain has them already */
    struct cgroup_doors doors;
    struct ids caller;
    int egress;           /* the socket on which the proxy takes the box's listener, or -1 */
    const char *no_proxy; /* the box's, if there is a proxy */
    bool stdio_is_piped;  /* by kern itself, so that it needs no checking */
    enum root_source root_source;
    int shared_root; /* a mount namespace */
};

/* The namespaces that PID 1 is born in. Only a user namespace's own mounts can be copied, so boxes that share
 * a root are born in their supervisor's, and each makes one of its own when its mounts are done. */
static inline unsigned long box_namespaces(const struct box_spec *spec)
{
    return CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
           (spec->root_source == ROOT_OWN ? CLONE_NEWUSER : 0);
}
