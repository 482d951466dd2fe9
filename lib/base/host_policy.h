/* Why a host will not let a box start, and what its owner can do about it. */
#pragma once

/* Fails on a kernel older than kern supports. */
int host_check_kernel(void);
/* Adds the likely cause and the remedy to the recorded error, if `cause` is an errno that a host's policy
 * gives when namespaces are made or used. Returns -1. */
int host_explain(int cause);
/* For a copy inside a package, which sets KERN_PREFER_INSTALLED: where AppArmor lets only the installed copy
 * start boxes, becomes that one. */
void host_prefer_installed(char **argv);
