/* Which hosts and addresses the proxy may connect to. Nothing here touches the network. */
#pragma once

#include <netinet/in.h>

#include "base/opt.h"

struct endpoint {
    char host[256]; /* lower case, with no brackets and no last dot */
    int port;       /* 0 if none was given */
};

struct allowlist {
    struct endpoint *entries;
    size_t count;
};

/* "HOST", "HOST:PORT", "[V6]:PORT". */
int endpoint_parse(const char *text, size_t len, struct endpoint *endpoint);
/* Whether `host` is an address. IPv4 comes back mapped into IPv6, here and below. */
bool address_parse(const char *host, struct in6_addr *address);
struct in6_addr address_from_v4(struct in_addr v4);
/* False for loopback, private, link-local and every other range that the internet does not route. */
bool address_is_public(const struct in6_addr *address);
/* Whether the name alone says so: localhost, a name below it, or a loopback address. */
bool host_is_loopback(const char *host);

opt_parser opt_allow;
void allowlist_free(struct allowlist *list);
/* By name, before it is looked up. An entry with no port stands for 80 and 443. */
bool allowlist_has_host(const struct allowlist *list, const struct endpoint *wanted);
/* For what such a name resolves to: a public address, or one that is listed itself. */
bool allowlist_has_address(const struct allowlist *list, const struct in6_addr *address, int port);
/* A value for no_proxy: the names of the loopback that the list leaves to the box's own servers. */
char *allowlist_no_proxy(const struct allowlist *list);
