/* Which hosts and addresses the proxy may connect to. Nothing here touches the network. */
#pragma once

#include "base/endpoint.h"

struct allowlist {
    struct endpoint *entries;
    size_t count;
    bool with_private; /* a listed name may lead to any address that is not local */
};

/* False for loopback, private, link-local and every other range that the internet does not route. */
bool address_is_public(const struct in6_addr *address);
/* Loopback, link-local and multicast addresses, and those at which a cloud serves a machine's credentials. */
bool address_is_local(const struct in6_addr *address);
/* Whether the name alone says so: localhost, a name below it, or a loopback address. */
bool host_is_loopback(const char *host);

/* Takes endpoints with commas between them. */
int allowlist_add(struct allowlist *list, const char *text);
void allowlist_free(struct allowlist *list);
/* By name, before it is looked up. An entry with no port stands for 80 and 443, but "*" for all. */
bool allowlist_has_host(const struct allowlist *list, const struct endpoint *wanted);
/* For what such a name resolves to: a public address, or one that is listed itself. */
bool allowlist_has_address(const struct allowlist *list, const struct in6_addr *address, int port);
/* The listed addresses of the loopback, each with one port, and with commas between them. */
char *allowlist_loopback(const struct allowlist *list);
