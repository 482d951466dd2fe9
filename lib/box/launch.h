/* Starts a box. */
#pragma once

#include "spec/spec.h"

/* Runs the rest of the chain in it. This process stays outside, and exits as the program does.
 * It returns only with an error. */
int box_launch(struct box_spec *spec, char **command);
