/* Settings, spelled as a chain of stages. */
#pragma once

#include "spec/settings.h"

/* Every stage, each with those of its options that were given as text, and then `program`. Unless `applet` is
 * NULL, it takes the place of kern-exec. */
struct strv plan_chain(const struct settings *settings, char *applet, char *const *program);
