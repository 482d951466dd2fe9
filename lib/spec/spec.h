/* What kern-ns is asked to build. */
#pragma once

#include "base/image_dir.h"
#include "box/environment.h"
#include "spec/caps.h"
#include "spec/volume.h"

struct box_spec {
    struct image_dir image;
    struct volumes volumes;
    struct env_options env;
    const char *user, *workdir, *hostname; /* each may be NULL */
    bool host_network, writable, tty;
    bool write_through; /* what the box writes to its root stays in the directory */
    struct caps caps;
    int egress; /* the socket on which kern-egress waits for its listener, or -1 */
};

#define DEFAULT_HOSTNAME "kern"
