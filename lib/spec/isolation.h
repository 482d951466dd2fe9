/* What a box under Landlock cannot have, since that takes a namespace. It is refused, and never dropped. */
#pragma once

#include "spec/settings.h"

/* Ahead of settings_complete: takes the isolation from $KERN_ISOLATION unless it is given, and checks the
 * other settings against it. */
int isolation_settle(struct settings *settings);
/* That check for the image alone, and its error. */
int isolation_check_image(const struct settings *settings);
int isolation_refuse_image(const char *name);
int isolation_refuse_port(void);
/* Once their guards are found: whether Landlock can keep those. */
int isolation_check_volumes(const struct volumes *volumes);
/* As host_explain, but it also names Landlock if that would work here. */
int isolation_explain(int cause);
