/* kern-cgroup as a stage of a chain, whose supervisor is another process. */
#pragma once

#include "spec/caps.h"

/* Returns in the process that goes on with the chain. If a cgroup was made, that is a child, and this process
 * stays outside the cgroup as its keeper: it reports what the kernel counted, removes it, and exits as the
 * child did. `boxed` says that kern-ns follows. */
int cgroup_stage_start(struct caps caps, bool require_kernel, bool boxed);
