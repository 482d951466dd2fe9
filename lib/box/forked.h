/* The part of a box's PID 1 in getting a template's child as its program. */
#pragma once

#include "spec/spec.h"

/* Once the box is built: sends the template all that its child must join.
 * `proc` is the host's. Returns PID 1's end of the gate. */
int forked_order_child(const struct box_spec *spec, int proc);
/* For a template's own PID 1. */
int forked_offer_pid_namespace(int proc);
