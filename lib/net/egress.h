/* The proxy's process. It stays on the host's network and outside the caps. kern-ns makes a listener on the
 * box's loopback and sends it over the socket that KERN_EGRESS_FD names. */
#pragma once

#include "net/allowlist.h"

/* Forks the proxy, and returns in the process that goes on with the chain. */
int egress_start(const struct allowlist *allowed);
/* For kern-ns: that socket, or -1. */
int egress_channel(void);
/* For kern-ns: the box's no_proxy, from KERN_EGRESS_NO_PROXY. */
const char *egress_no_proxy(void);
