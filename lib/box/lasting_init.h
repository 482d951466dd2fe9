/* PID 1 of a lasting box, once the box is built. It starts a program for each call that the supervisor
 * orders, and reports how that ends. It stays outside the cgroup, and reads nothing that the code can write.
 */
#pragma once

#include "box/init.h"

/* `home` is the box's scratch home, or NULL. */
_Noreturn void lasting_init(const struct box_spec *spec, struct program program, const char *home);
