/* A template's child puts itself into its box, with code that has shared a process with the image's. So the
 * supervisor checks it from outside, and only then is the box ready for a cell. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/fork_order.h"

struct admission {
    int hatch;                            /* -1 unless a child is awaited */
    uint64_t namespaces[NAMESPACE_COUNT]; /* PID 1's */
    uint64_t templates_cgroup_namespace;
};

struct run;
/* When the hatch is readable. Lets the child go on, or else records why not. */
int admission_judge(struct run *run);
