#pragma once

#include "base/opt.h"

/* docker run's everyday flags that no stage takes: each is accepted, or says what to use instead. */
extern const struct opt docker_flags[];
