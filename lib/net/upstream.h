/* The proxy that the host itself is behind, by HTTPS_PROXY, HTTP_PROXY and NO_PROXY. */
#pragma once

#include "net/allowlist.h"

struct upstream {
    struct endpoint at;  /* its port is 0 if there is none */
    char *authorization; /* a whole header line, or "" */
};

/* For tunnels, or for plain HTTP. Fails on a proxy that kern cannot speak to. */
int upstream_from_env(bool tunnel, struct upstream *upstream);
bool upstream_bypassed(const char *no_proxy, const struct endpoint *to);
