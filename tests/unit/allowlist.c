#include "net/allowlist.h"
#include "check.h"
#include "net/upstream.h"

#define scoped_allowlist __attribute__((cleanup(allowlist_free))) struct allowlist

/* Names the value, which the condition's text does not. */
#define CHECK_FOR(value, condition) check_that(condition, value, __FILE__, __LINE__)

static struct endpoint endpoint_of(const char *text)
{
    struct endpoint endpoint;
    CHECK_FOR(text, endpoint_parse(text, strlen(text), &endpoint) == 0);
    return endpoint;
}

static struct in6_addr address_of(const char *text)
{
    struct in6_addr address = {0};
    CHECK_FOR(text, address_parse(text, &address));
    return address;
}

static struct allowlist list_of(const char *entries)
{
    struct allowlist list = {0};
    CHECK_FOR(entries, allowlist_add(&list, entries) == 0);
    return list;
}

static bool is_public(const char *text)
{
    struct in6_addr address = address_of(text);
    return address_is_public(&address);
}

static bool allows(const char *entries, const char *wanted)
{
    scoped_allowlist list = list_of(entries);
    struct endpoint endpoint = endpoint_of(wanted);
    return allowlist_has_host(&list, &endpoint);
}

static bool allows_address(const char *entries, const char *text, int port)
{
    scoped_allowlist list = list_of(entries);
    struct in6_addr address = address_of(text);
    return allowlist_has_address(&list, &address, port);
}

TEST(special_ranges_are_not_public_from_first_address_to_last)
{
    for (const char *const *text =
             LIST("0.0.0.0", "0.255.255.255", "10.0.0.0", "10.255.255.255", "100.64.0.0", "100.127.255.255",
                  "127.0.0.0", "127.255.255.255", "169.254.0.0", "169.254.255.255", "172.16.0.0",
                  "172.31.255.255", "192.0.0.0", "192.0.0.255", "192.168.0.0", "192.168.255.255",
                  "198.18.0.0", "198.19.255.255", "192.0.2.1", "198.51.100.1", "203.0.113.1", "224.0.0.0",
                  "255.255.255.255", "168.63.129.16", "::", "::1", "fe80::1", "febf::1", "fec0::1",
                  "fc00::", "fdff::1", "ff02::1", "2001:db8::1", "2001::1");
         *text; text++)
        CHECK_FOR(*text, !is_public(*text));
}

TEST(the_neighbours_of_special_ranges_are_public)
{
    for (const char *const *text = LIST(
             "1.0.0.0", "9.255.255.255", "11.0.0.0", "100.63.255.255", "100.128.0.0", "126.255.255.255",
             "128.0.0.0", "169.253.255.255", "169.255.0.0", "172.15.255.255", "172.32.0.0", "192.167.255.255",
             "192.169.0.0", "198.17.255.255", "198.20.0.0", "223.255.255.255", "2001:200::1", "2a00::1");
         *text; text++)
        CHECK_FOR(*text, is_public(*text));
}

TEST(an_ipv4_address_inside_an_ipv6_one_is_judged_as_itself)
{
    for (const char *const *text =
             LIST("::ffff:127.0.0.1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "64:ff9b:1::1",
                  "2002:7f00:1::", "2002:a9fe:1::");
         *text; text++)
        CHECK_FOR(*text, !is_public(*text));
    for (const char *const *text = LIST("::ffff:11.0.0.1", "64:ff9b::11.0.0.1", "2002:b00:1::"); *text;
         text++)
        CHECK_FOR(*text, is_public(*text));
}

TEST(endpoints_are_brought_to_one_form)
{
    const struct {
        const char *text, *host;
        int port;
    } cases[] = {{"Example.TEST.", "example.test", 0},
                 {"a_b-1.test:65535", "a_b-1.test", 65535},
                 {"127.0.0.1:1", "127.0.0.1", 1},
                 {"[::1]:8080", "::1", 8080},
                 {"[::1]", "::1", 0},
                 {"::1", "::1", 0}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct endpoint endpoint = endpoint_of(cases[i].text);
        CHECK_TEXT(endpoint.host, cases[i].host);
        CHECK_FOR(cases[i].text, endpoint.port == cases[i].port);
    }
}

TEST(what_is_no_plain_host_is_refused)
{
    char too_long[300] = "";
    memset(too_long, 'a', sizeof too_long - 1);
    struct endpoint endpoint;
    for (const char *const *text =
             LIST("", ".", ".test", "a..test", "a.test..", "*", "*.test", "http://a.test", "a.test/",
                  "me@a.test", "a.test:", "a.test:0", "a.test:65536", "a.test:-1", "a.test:80x",
                  "a.test:80:80", ":80", "a b", "[a.test]", "[::1", "[]", "[fe80::1%eth0]", "2130706433",
                  "0x7f.1", "127.1", "0177.0.0.1", "10.0.0.0/8", "b\xc3\xbc.test", too_long);
         *text; text++)
        CHECK_FOR(*text, endpoint_parse(*text, strlen(*text), &endpoint) < 0);
}

TEST(a_name_covers_itself_and_its_subdomains_only)
{
    for (const char *const *wanted = LIST("example.test:443", "EXAMPLE.test.:80", "a.b.example.test:443");
         *wanted; wanted++)
        CHECK_FOR(*wanted, allows("other.test,example.test", *wanted));
    for (const char *const *wanted =
             LIST("badexample.test:443", "example.test.bad:443", "test:443", "example.tes:443");
         *wanted; wanted++)
        CHECK_FOR(*wanted, !allows("example.test", *wanted));
}

TEST(an_entry_stands_for_its_port_or_else_for_80_and_443)
{
    CHECK(!allows("example.test", "example.test:8080"));
    CHECK(allows("example.test:8080", "a.example.test:8080"));
    CHECK(!allows("example.test:8080", "example.test:443"));
    CHECK(!allows("example.test:8080,other.test:22", "example.test:22"));
}

TEST(an_address_must_be_listed_as_such)
{
    CHECK(allows("127.0.0.1:8080", "127.0.0.1:8080"));
    CHECK(allows("[::1]:8080", "[0:0::1]:8080"));
    CHECK(!allows("127.0.0.1:8080", "127.0.0.1:8081"));
    CHECK(!allows("127.0.0.1:8080", "127.0.0.2:8080"));
    CHECK(!allows("127.0.0.1:8080", "[::1]:8080"));
    CHECK(!allows("127.0.0.1:8080", "localhost:8080"));
    CHECK(!allows("example.test", "11.0.0.1:443"));
}

TEST(a_name_may_resolve_to_a_public_address_or_a_listed_one)
{
    CHECK(allows_address("example.test", "11.0.0.1", 443));
    CHECK(!allows_address("example.test", "10.0.0.1", 443));
    CHECK(allows_address("example.test,10.0.0.1", "10.0.0.1", 443));
    CHECK(!allows_address("example.test,10.0.0.1:80", "10.0.0.1", 443));
    CHECK(!allows_address("example.test,10.0.0.1", "10.0.0.2", 443));
}

TEST(only_listed_loopback_addresses_are_served_in_the_box)
{
    const char *const cases[][2] = {{"example.test,10.0.0.1:5432,localhost:80,*", ""},
                                    {"127.0.0.1:5432,example.test", "127.0.0.1:5432"},
                                    {"[::1]:6379,127.0.0.2", "[::1]:6379,127.0.0.2:80,127.0.0.2:443"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_allowlist list = list_of(cases[i][0]);
        scoped_str direct = allowlist_loopback(&list);
        CHECK_TEXT(direct, cases[i][1]);
    }
}

TEST(the_hosts_no_proxy_and_the_loopback_bypass_its_proxy)
{
    struct endpoint to = endpoint_of("a.example.test:8443");
    for (const char *const *list =
             LIST("*", "example.test", ".example.test", "*.example.test", "x, 10.0.0.0/8,example.test:8443");
         *list; list++)
        CHECK_FOR(*list, upstream_bypassed(*list, &to));
    for (const char *const *list = LIST("", ",", "ample.test", "example.test:443", "b.example.test"); *list;
         list++)
        CHECK_FOR(*list, !upstream_bypassed(*list, &to));
    for (const char *const *text = LIST("localhost:80", "app.localhost:80", "127.9.9.9:80", "[::1]:80");
         *text; text++) {
        to = endpoint_of(*text);
        CHECK_FOR(*text, upstream_bypassed(NULL, &to));
    }
}

TEST(a_password_for_the_hosts_proxy_is_unescaped_and_encoded)
{
    const char *const cases[][2] = {{"http://a:b@proxy.test:3128/", "YTpi"},
                                    {"a:b%40@proxy.test:3128", "YTpiQA=="},
                                    {"http://a:b@c@proxy.test:3128", "YTpiQGM="}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct upstream upstream;
        setenv("https_proxy", cases[i][0], 1);
        CHECK(upstream_from_env(true, &upstream) == 0 && upstream.at.port == 3128);
        scoped_str actual = upstream.authorization;
        scoped_str expected = xasprintf("Proxy-Authorization: Basic %s\r\n", cases[i][1]);
        CHECK_TEXT(actual, expected);
    }
    unsetenv("https_proxy");
}

TEST(a_star_covers_every_name_and_port_but_only_public_addresses)
{
    CHECK(allows("*", "a.test:8443") && allows("*", "10.0.0.1:80") && allows("*:443", "a.test:443"));
    CHECK(!allows("*:443", "a.test:80"));
    CHECK(allows_address("*", "8.8.8.8", 22));
    CHECK(!allows_address("*", "10.0.0.1", 80) && !allows_address("*", "127.0.0.1", 80));
}

TEST(a_set_up_reaches_private_addresses_but_not_the_machines_own)
{
    scoped_allowlist list = list_of("*,127.0.0.1:3141");
    list.with_private = true;
    for (const char *const *text = LIST("8.8.8.8", "10.0.0.1", "192.168.1.1", "100.64.0.1", "fd12::1"); *text;
         text++) {
        struct in6_addr address = address_of(*text);
        CHECK(allowlist_has_address(&list, &address, 80));
    }
    for (const char *const *text =
             LIST("127.0.0.1", "127.9.9.9", "0.0.0.0", "::", "::1", "169.254.169.254", "fe80::1",
                  "64:ff9b::a9fe:a9fe", "fd00:ec2::254", "100.100.100.200", "168.63.129.16");
         *text; text++) {
        struct in6_addr address = address_of(*text);
        CHECK(!allowlist_has_address(&list, &address, 80));
        CHECK(allowlist_has_address(&list, &address, 3141) == str_is(*text, "127.0.0.1"));
    }
}
