/* The proxy's process, which serves all the boxes of one supervisor. It stays on the host's network and
 * outside the caps. Each box sends it listeners on its own loopback, and the status socket for its refusals.
 */
#pragma once

#include "base/mem.h"

struct egress {
    int channel;    /* for those two; -1 if there is no proxy. It ends when this and all the boxes are gone */
    char *loopback; /* as allowlist_loopback gives it */
};
#define NO_EGRESS ((struct egress){.channel = -1})

/* Forks the proxy, unless there are no `hosts`. Each is a list as allowlist_add takes it. */
int egress_start(struct egress *egress, const struct strv *hosts, bool with_private);
/* The same, unless the one that was started is still there. */
int egress_keep_up(struct egress *egress, const struct strv *hosts);
/* For a box with no loopback of its own: has its supervisor's broker pass on each client. */
int egress_offer_to_broker(const struct egress *egress);
/* Another program may stand between kern-egress and kern-ns, so it goes by the environment there. */
int egress_export(const struct egress *egress);
struct egress egress_import(void);
