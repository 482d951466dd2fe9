/* The program's environment. Nothing of the host's gets in unless an option names it. */
#pragma once

#include "rootfs/home.h"
#include "spec/spec.h"

int env_apply(const struct env_options *options);

/* Replaces this process's environment with the box's: kern's defaults, then the image's, then the options. */
int env_enter_box(const struct box_spec *spec, const struct home *home);
