/* The applets, and the option tables that kern run shares with its stages. */
#pragma once

#include "base/opt.h"
#include "cgroup/keeper.h"
#include "image/derive.h"
#include "image/pull.h"
#include "spec/spec.h"

extern const struct applet run_applet, pull_applet, unpack_applet, setup_applet, verdict_applet,
    egress_applet, cgroup_applet, ns_applet, seccomp_applet, exec_applet, image_applet, doctor_applet;
extern const struct applet files_applet, mcp_applet;

/* A stage clears its settings when it starts: kern run has filled them in once already, to check them. */

extern const struct opt pull_options[];
extern struct pull_options pull_settings;

extern const struct opt setup_options[];
extern struct setup setup_settings;

extern const struct opt timeout_options[], verdict_options[];
extern struct verdict_settings {
    int64_t timeout;
    const char *path, *image;
    int fd, control;
    bool outlive_caller;
} verdict_settings;
/* Checks that the options agree. */
struct verdict_sink verdict_open_sink(void);

extern const struct opt egress_options[], cgroup_options[], volume_options[], ns_options[], tty_options[],
    seccomp_options[];
extern struct caps cgroup_settings;
extern struct box_spec ns_settings;

extern const struct applet cell_applet;
/* Beside those of the stages. */
extern const struct opt cell_options[], cell_program_options[];

struct plan;
/* For the applets that take every stage's options: exits unless they agree, and parses the image's name. */
void check_box_usage(const char *image, struct reference *reference, const struct plan *stages,
                     const struct strv *given_for_setup);
