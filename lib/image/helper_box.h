/* A box that kern runs for its own ends, by the same stages as any other. */
#pragma once

#include <sys/types.h>

#include "base/mem.h"

/* Starts a chain with no input. `keep` is one more fd that it inherits, or -1. */
pid_t helper_box_start(const struct strv *chain, int output, int errors, int keep);
/* Returns its exit code. */
int helper_box_wait(pid_t pid);
