/* What a box under Landlock may read and change. */
#pragma once

#include "spec/spec.h"

/* Returns the ruleset, and tells the supervisor what can be written. Fds of /proc stay open, since a rule
 * lasts only as long as the inode that it is on. */
int grants_make(const struct box_spec *spec, int temporary);
/* In the program's process: adds its own directory in /proc, and the files that its streams are. */
int grants_add_own(int ruleset);
