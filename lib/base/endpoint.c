#include "base/endpoint.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "base/mem.h"
#include "base/units.h"

struct in6_addr address_from_v4(struct in_addr v4)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(address.s6_addr + 12, &v4, sizeof v4);
    return address;
}

bool address_parse(const char *host, struct in6_addr *address)
{
    struct in_addr v4;
    if (inet_pton(AF_INET, host, &v4) != 1)
        return inet_pton(AF_INET6, host, address) == 1;
    *address = address_from_v4(v4);
    return true;
}

static bool is_name(const char *host)
{
    const char *last = strrchr(host, '.');
    /* A last label that starts with a digit would let "0x7f.1" and "2130706433" through to the resolver. */
    return *host && *host != '.' && !strstr(host, "..") &&
           !host[strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_")] &&
           isalpha((unsigned char)(last ? last[1] : *host));
}

int endpoint_parse(const char *text, size_t len, struct endpoint *endpoint)
{
    *endpoint = (struct endpoint){0};
    scoped_str copy = xstrndup(text, len);
    struct in6_addr address;
    char *host = copy, *port = address_parse(copy, &address) ? NULL : strrchr(copy, ':');
    if (port && strchr(port, ']'))
        port = NULL;
    if (port)
        *port++ = '\0';
    size_t end = strlen(host);
    bool bracketed = end > 2 && host[0] == '[' && host[end - 1] == ']';
    if (bracketed || (end && host[end - 1] == '.'))
        host[end - 1] = '\0';
    host += bracketed;
    for (size_t i = 0; host[i] && i < sizeof endpoint->host - 1; i++)
        endpoint->host[i] = (char)tolower((unsigned char)host[i]);
    int64_t number = 0;
    if (strlen(host) >= sizeof endpoint->host ||
        !(address_parse(host, &address) || (!bracketed && is_name(endpoint->host))) ||
        (port && (parse_count(port, 65535, &number) < 0 || !number)))
        return fail("expected HOST or HOST:PORT, with no scheme or path; a name covers its subdomains, and * "
                    "alone every public host");
    endpoint->port = (int)number;
    return 0;
}

int endpoint_next(const char **list, struct endpoint *endpoint)
{
    const char *text = *list;
    size_t len = strcspn(text, ",");
    *list = text[len] ? text + len + 1 : NULL;
    if (*text != '*' || (len > 1 && text[1] != ':'))
        return endpoint_parse(text, len, endpoint);
    /* What follows is checked as it would be after a name. */
    scoped_str named = xasprintf("any%.*s", (int)len - 1, text + 1);
    int result = endpoint_parse(named, strlen(named), endpoint);
    memcpy(endpoint->host, ANY_HOST, sizeof ANY_HOST);
    return result;
}

static int parse_port(const char *text, int *port)
{
    int64_t number;
    if (parse_count(text, 65535, &number) < 0)
        return fail("expected PORT, HOST_PORT:PORT or ADDRESS:HOST_PORT:PORT, with ports up to 65535");
    *port = (int)number;
    return 0;
}

/* Cuts off what follows the last colon. */
static char *cut_last(char **text)
{
    char *whole = *text, *colon = whole ? strrchr(whole, ':') : NULL;
    if (!colon) {
        *text = NULL;
        return whole;
    }
    *colon = '\0';
    return colon + 1;
}

int port_map_parse(const char *text, struct port_map *map)
{
    const char *protocol = strchr(text, '/');
    if (protocol && !str_is(protocol, "/tcp"))
        return fail("only TCP can be published");
    scoped_str copy = xstrndup(text, strcspn(text, "/"));
    char *address = copy, *port = cut_last(&address), *host_port = cut_last(&address);
    struct in6_addr unused;
    *map = (struct port_map){.host.host = "127.0.0.1"};
    if (address && (endpoint_parse(address, strlen(address), &map->host) < 0 || map->host.port ||
                    !address_parse(map->host.host, &unused)))
        return fail(
            "expected an address of this machine ahead of the ports, as in 0.0.0.0:8000:80 or [::1]:8000:80");
    if (parse_port(port, &map->port) < 0 ||
        (host_port && *host_port && parse_port(host_port, &map->host.port) < 0))
        return -1;
    return map->port ? 0 : fail("the box has no port 0");
}

char *endpoint_text(const struct endpoint *endpoint)
{
    return xasprintf(strchr(endpoint->host, ':') ? "[%s]:%d" : "%s:%d", endpoint->host, endpoint->port);
}
