/* Runtimes size themselves by the host, as a box shows them no cgroup. These variables tell them of the caps.
 */
#pragma once

#include "spec/caps.h"

/* Sets those that neither the image nor the caller has set. */
int runtime_hints_apply(const struct caps *caps);
