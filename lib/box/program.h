/* The last steps before a program's exec. */
#pragma once

#include "spec/spec.h"

/* Closes every fd above 2 but the `kept`. The status socket stays until the exec, to report its failure. */
int program_close_fds(const int *kept, size_t count);
/* In a box that PID 1 has built: loads the syscall filter, and sends its listener to the supervisor. */
int program_confine(const struct box_spec *spec);
