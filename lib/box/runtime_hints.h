/* Some runtimes size themselves by the host, whatever /sys says. These variables tell them of the caps. */
#pragma once

#include "spec/spec.h"

/* Sets those that neither the image nor the caller has set. */
int runtime_hints_apply(const struct caps *caps);
/* Then in the program's process, once that is in its cgroup. A JVM prints a line when it finds its variable,
 * so where it could find the caps by itself, it is shown those instead. */
int runtime_hints_show_cgroup(const struct box_spec *spec);
