/* Removes a supervisor's cgroups if the supervisor is killed. It shares the supervisor's memory, and sleeps
 * until then, so it costs a run next to nothing. */
#pragma once

#include "cgroup/cgroup.h"

/* Before the first cgroup is made, with every signal blocked. `site` must stay as it is. Returns its pid, or
 * 0 if the site has no cgroups to make. A wait sees it only if it asks for that pid. */
pid_t keeper_start(const struct cgroup_site *site);
/* After the last is removed. Takes 0. */
void keeper_dismiss(pid_t keeper);
