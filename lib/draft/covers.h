/* A draft's guards are a layer of its overlay, between the changes and the folder. So the code can remove or
 * replace a hidden file as it would any other, and never has the real one. What would appear empty in a
 * volume is left out, so that git has nothing to commit. */
#pragma once

#include "spec/guards.h"

/* Changes the layer from what was right for `before`. Code may be running meanwhile. Sets errno. */
int covers_update(int covers, int folder, const struct guards *before, const struct guards *guards);
