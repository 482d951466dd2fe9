/* The Python and the Node that a project runs on, where they lie outside it. */
#pragma once

#include "spec/settings.h"

/* Adds a read-only volume, unless the mount is refused or the target is taken. Returns whether it is there.
 */
bool bring_along(struct volumes *volumes, struct volume wanted);

/* Sets the facts' `venv` if the project has one that will work, and their `note` if it has one that will not.
 */
void bring_python(const char *project, bool on_host, struct volumes *volumes, struct project_facts *facts);
/* Adds to `programs`, as struct project_facts has them. */
void bring_node(const char *project, bool on_host, struct volumes *volumes, struct buf *programs);
