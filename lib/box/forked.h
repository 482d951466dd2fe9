/* The part of a box's PID 1 in getting a template's child as its program. */
#pragma once

#include "spec/spec.h"

struct child_wish {
    const int *streams; /* its stdin, stdout, stderr and channel */
    int orders;         /* the template's socket */
    int status;
    struct cgroup_doors doors;
};

/* Once the box is built: sends the template all that its child must join. `proc` is any that shows this
 * process. Returns PID 1's end of the gate. */
int forked_order_child(const struct box_spec *spec, int proc, struct child_wish wish);
/* For a template's own PID 1. */
int forked_offer_pid_namespace(int proc);
