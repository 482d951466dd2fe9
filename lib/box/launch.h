/* Building a box. */
#pragma once

#include "box/init.h"
#include "spec/spec.h"

/* For a child that was born into box_namespaces(spec) with every signal blocked, and is in its cgroup. It
 * builds the box, and becomes its PID 1. */
_Noreturn void box_become_init(struct box_spec *spec, struct program program);
/* That, or its kin for Landlock. */
typedef void init_maker(struct box_spec *spec, struct program program);

/* With the caps and the proxy that earlier stages have passed on. It exits if those go against the settings.
 */
struct box_spec box_spec_of_stage(const struct settings *settings);
/* For a stage, whose supervisor is another process: runs the program in a box, stays outside, and returns its
 * exit code. */
int box_launch(struct box_spec *spec, init_maker *become_init, struct program program);
/* Takes from this process, and all that it starts, what reaches the host through any boundary. */
int box_cut_ties(int proc);
/* While the host's files and the caller's variables are in reach. */
void box_read_mirrors(struct box_spec *spec);
/* RLIMIT_NPROC does not bind root, under whatever name. Trying is the only way to know who this is. */
bool box_process_limit_binds(void);
/* For a single run: notes what its volumes withhold from it. */
void box_tell_of_volumes(const struct settings *settings, char *const *command);
