/* One connection to the allow-list proxy, from its request to its end. */
#pragma once

#include "net/upstream.h"

struct proxy {
    const struct allowlist *allowed;
    struct upstream upstream[2]; /* for plain HTTP, and for tunnels */
    const char *no_proxy;
};

/* `status` is the socket of the client's box, and hangs up when the box is gone. Returns -1 if it answered
 * with a refusal. */
int proxy_serve(const struct proxy *proxy, int client, int status);
/* For a client that has come to a listed port of the loopback, and speaks whatever protocol it likes. */
void proxy_pass_through(const struct proxy *proxy, int client, int status, const struct endpoint *to);
