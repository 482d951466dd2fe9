/* Building a box. */
#pragma once

#include "box/init.h"
#include "spec/spec.h"

/* For a child that was born into box_namespaces(spec) with every signal blocked, and is in its cgroup. It
 * builds the box, and becomes its PID 1. */
_Noreturn void box_become_init(struct box_spec *spec, struct program program);

/* For kern-ns, whose supervisor is another process: runs the rest of the chain in a box, stays outside, and
 * exits as the program does. It returns only with an error. */
int box_launch(struct box_spec *spec, char **command);
/* RLIMIT_NPROC does not bind root, under whatever name. Trying is the only way to know who this is. */
bool box_process_limit_binds(void);
/* For a single run: notes what its volumes withhold from it. */
void box_tell_of_volumes(const struct settings *settings, char *const *command);
