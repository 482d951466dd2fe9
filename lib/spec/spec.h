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

enum box_kind {
    BOX_PLAIN,    /* PID 1 starts the program */
    BOX_TEMPLATE, /* so it does here, but with no volume, and with the power to join boxes of the next kind */
    BOX_FORKED,   /* the program is a template's child */
    BOX_LASTING,  /* PID 1 has no program, and starts one for each call */
    BOX_CALL      /* no box of its own, but one such call */
};

struct box_spec {
    enum box_kind kind;
    int orders; /* unless it is plain: its end of the template's socket */
    const struct settings *settings;
    struct image_dir image;
    struct caps caps;
    bool awaits_caps; /* from the supervisor that has forked it; a chain has them already */
    struct cgroup_doors doors;
    struct ids caller;
    int egress;              /* the socket on which the proxy takes the box's listeners, or -1 */
    const char *loopback;    /* the endpoints of the host's loopback that the proxy serves there too */
    int forwarders;          /* the socket on which those of --publish await the network namespace, or 0 */
    struct mirrors *mirrors; /* once PID 1 has read them, for a box with a network; otherwise NULL */
    enum {
        NPROC_UNTRIED,
        NPROC_BINDS,
        NPROC_IS_IGNORED
    } process_limit;
    bool stdio_is_piped; /* by kern itself, so that it needs no checking */
    enum root_source root_source;
    int shared_root; /* a mount namespace */
};

/* The namespaces that PID 1 is born in. Only a user namespace's own mounts can be copied, so boxes that share
 * a root are born in their supervisor's, and each makes one of its own when its mounts are done. */
static inline unsigned long box_namespaces(const struct box_spec *spec)
{
    if (settings_use_landlock(spec->settings))
        return 0;
    /* The templates of a lasting box share a PID namespace, which has the box's own within it. */
    bool shares_pids = spec->kind == BOX_TEMPLATE && spec->settings->persist;
    return CLONE_NEWNS | (shares_pids ? 0 : CLONE_NEWPID) | CLONE_NEWIPC | CLONE_NEWUTS |
           (spec->root_source == ROOT_OWN ? CLONE_NEWUSER : 0);
}
