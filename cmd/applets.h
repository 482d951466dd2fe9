#pragma once

#include "spec/settings.h"

extern const struct applet run_applet, cell_applet, mcp_applet, doctor_applet, image_applet, files_applet,
    draft_applet, pull_applet, unpack_applet, setup_applet, verdict_applet, egress_applet, cgroup_applet,
    ns_applet, landlock_applet, seccomp_applet, exec_applet, start_applet, enter_applet, ps_applet,
    stop_applet;

/* Whether a later stage of a chain makes a box. */
bool chain_has_box(char **command);

/* docker run's everyday flags that no stage takes: each is accepted, or says what to use instead. */
extern const struct opt docker_flags[];

/* The options of an applet that has only those of its own tag. */
#define OWN_SETTINGS(tag) ((const struct opt_group[]){{"Options", setting_rows, tag}, {0}})

/* Those of a whole box, for a front end with that tag. */
#define BOX_SETTINGS(tag)                                                                                    \
    {"Deadline and verdict", setting_rows, OF_VERDICT | (tag)}, {"Caps", setting_rows, OF_CGROUP | (tag)},   \
        {"The box", setting_rows, OF_NS | (tag)}, {NULL, setting_rows, OF_EGRESS | (tag)},                   \
        {NULL, setting_rows, OF_SECCOMP | (tag)},                                                            \
        {"The image: host, a registry reference, oci:, oci-archive:, docker-archive: or rootfs:",            \
         setting_rows, OF_PULL | (tag)},                                                                     \
        {NULL, setting_rows, OF_SETUP | (tag)},                                                              \
    {                                                                                                        \
        "Accepted for Docker's sake; kern always does this", docker_flags, 0                                 \
    }
