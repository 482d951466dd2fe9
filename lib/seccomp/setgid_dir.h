/* On a directory the setgid bit only passes on its group, but a filter cannot tell one from a file. So the
 * supervisor makes such a chmod for the box, on what it has opened and checked itself. */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>

/* Returns false, and does nothing, if the call is no chmod. */
bool setgid_dir_answer(int listener, const struct seccomp_notif *call);
