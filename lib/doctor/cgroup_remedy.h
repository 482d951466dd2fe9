#pragma once

/* What would get this user a cgroup with every controller, on a host where a cap was held without one. */
char *cgroup_remedy(void);
