#include "net/allowlist.h"

#include "base/mem.h"

static bool in_range(const struct in6_addr *address, const char *start, int bits)
{
    struct in6_addr base;
    address_parse(start, &base);
    bits += strchr(start, ':') ? 0 : 96;
    int whole = bits / 8, rest = bits % 8;
    return memcmp(address, &base, (size_t)whole) == 0 &&
           (!rest || !((address->s6_addr[whole] ^ base.s6_addr[whole]) >> (8 - rest)));
}

struct range {
    const char *start;
    int bits;
};

/* NAT64 and 6to4 carry an IPv4 address, and lead to it. */
static struct in6_addr unwrap(const struct in6_addr *address)
{
    size_t inner = in_range(address, "64:ff9b::", 96) ? 12 : in_range(address, "2002::", 16) ? 2 : 0;
    struct in_addr v4;
    memcpy(&v4, address->s6_addr + inner, sizeof v4);
    return inner ? address_from_v4(v4) : *address;
}

static bool in_any(struct in6_addr address, const struct range *ranges, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (in_range(&address, ranges[i].start, ranges[i].bits))
            return true;
    return false;
}

bool address_is_local(const struct in6_addr *address)
{
    static const struct range local[] = {
        {"0.0.0.0", 8},          {"127.0.0.0", 8}, {"169.254.0.0", 16},   {"224.0.0.0", 3}, {"::", 96},
        {"fe80::", 10},          {"ff00::", 8},    {"168.63.129.16", 32}, /* Azure */
        {"100.100.100.200", 32},                                          /* Alibaba */
        {"192.0.0.0", 24},                                                /* Oracle */
        {"fd00:ec2::", 32},                                               /* AWS */
        {"fd20:ce::254", 128},                                            /* Google */
    };
    return in_any(unwrap(address), local, COUNT(local));
}

bool address_is_public(const struct in6_addr *address)
{
    static const struct range unrouted[] = {{"10.0.0.0", 8},      {"100.64.0.0", 10},  {"172.16.0.0", 12},
                                            {"192.0.2.0", 24},    {"192.168.0.0", 16}, {"198.18.0.0", 15},
                                            {"198.51.100.0", 24}, {"203.0.113.0", 24}, {"2001::", 23},
                                            {"2001:db8::", 32},   {"3fff::", 20}};
    struct in6_addr real = unwrap(address);
    return !address_is_local(address) && !in_any(real, unrouted, COUNT(unrouted)) &&
           (IN6_IS_ADDR_V4MAPPED(&real) || in_range(&real, "2000::", 3));
}

bool host_is_loopback(const char *host)
{
    struct in6_addr address;
    if (address_parse(host, &address))
        return IN6_IS_ADDR_LOOPBACK(&address) || in_range(&address, "127.0.0.0", 8);
    const char *dot = strrchr(host, '.');
    return str_is(dot ? dot + 1 : host, "localhost");
}

int allowlist_add(struct allowlist *list, const char *text)
{
    while (text)
        if (endpoint_next(&text, array_push(list->entries, list->count)) < 0)
            return -1;
    return 0;
}

void allowlist_free(struct allowlist *list)
{
    free(list->entries);
    *list = (struct allowlist){0};
}

static bool port_fits(const struct endpoint *entry, int port)
{
    return entry->port ? entry->port == port : port == 80 || port == 443;
}

static bool lists_address(const struct allowlist *list, const struct in6_addr *address, int port)
{
    struct in6_addr listed;
    for (size_t i = 0; i < list->count; i++)
        if (port_fits(&list->entries[i], port) && address_parse(list->entries[i].host, &listed) &&
            IN6_ARE_ADDR_EQUAL(&listed, address))
            return true;
    return false;
}

bool allowlist_has_host(const struct allowlist *list, const struct endpoint *wanted)
{
    struct in6_addr address;
    for (const struct endpoint *entry = list->entries; entry < list->entries + list->count; entry++)
        if (str_is(entry->host, ANY_HOST) && (!entry->port || entry->port == wanted->port))
            return true;
    if (address_parse(wanted->host, &address))
        return lists_address(list, &address, wanted->port);
    for (size_t i = 0; i < list->count; i++)
        for (const char *suffix = wanted->host; suffix; suffix = strchr(suffix, '.')) {
            suffix += *suffix == '.';
            if (port_fits(&list->entries[i], wanted->port) && str_is(suffix, list->entries[i].host))
                return true;
        }
    return false;
}

bool allowlist_has_address(const struct allowlist *list, const struct in6_addr *address, int port)
{
    return (list->with_private ? !address_is_local(address) : address_is_public(address)) ||
           lists_address(list, address, port);
}

char *allowlist_loopback(const struct allowlist *list)
{
    struct buf text = {0};
    struct in6_addr address;
    buf_add(&text, "", 0);
    for (size_t i = 0; i < list->count; i++) {
        struct endpoint entry = list->entries[i];
        if (!address_parse(entry.host, &address) || !host_is_loopback(entry.host))
            continue;
        const int usual[] = {80, 443, 0}, given[] = {entry.port, 0};
        for (const int *port = entry.port ? given : usual; (entry.port = *port); port++) {
            scoped_str one = endpoint_text(&entry);
            buf_printf(&text, "%s%s", text.len ? "," : "", one);
        }
    }
    return text.data;
}
