/* With no mounts, what any other box has at a fixed path lies wherever there was room for it. */
#pragma once

#include "spec/spec.h"

/* Makes the box's temporary directory, and returns it. */
int places_make_temporary(const struct settings *settings);
/* Puts there the files that another box has in /etc, points the environment at each place, and enters the
 * working directory. */
int places_enter(struct box_spec *spec, const char *temporary);
/* Gives a volume another target, also in the working directory and the variables that lead into it. */
void places_move_volume(struct settings *settings, struct volume *volume, char *target);
