/* Hosts, ports and addresses as people write them. Nothing here touches the network. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

struct endpoint {
    char host[256]; /* lower case, with no brackets and no last dot */
    int port;       /* 0 if none was given */
};

/* "HOST", "HOST:PORT", "[V6]:PORT". */
int endpoint_parse(const char *text, size_t len, struct endpoint *endpoint);
/* Whether `host` is an address. IPv4 comes back mapped into IPv6, here and below. */
bool address_parse(const char *host, struct in6_addr *address);
struct in6_addr address_from_v4(struct in_addr v4);
#define ANY_HOST "*"
/* Takes the first of several with commas between them, whose host may also be that. After the last, `*list`
 * is NULL. */
int endpoint_next(const char **list, struct endpoint *endpoint);

/* A TCP port of a box, and where the host reaches it. */
struct port_map {
    struct endpoint host; /* an address; the port is 0 until one is chosen */
    int port;
};
/* "PORT", "HOST_PORT:PORT" or "ADDRESS:[HOST_PORT]:PORT", with "/tcp" after it or not. */
int port_map_parse(const char *text, struct port_map *map);
/* As "127.0.0.1:80" or "[::1]:80". */
char *endpoint_text(const struct endpoint *endpoint);
