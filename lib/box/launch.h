/* Starts a box. */
#pragma once

#include "box/spec.h"

/* Returns 0 in the box, in the process that becomes the program. The caller's own process stays outside, and
 * exits as the program does. */
int box_launch(struct box_spec *spec);
