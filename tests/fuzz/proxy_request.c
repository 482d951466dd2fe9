#include "net/proxy_request.h"

#include "fuzz.h"

static void require_decision(const struct endpoint *to)
{
    struct allowlist list = {0};
    REQUIRE(allowlist_add(&list, "a.example,b.example:8080,[2001:db8::1]") == 0);
    struct in6_addr address, listed;
    address_parse("2001:db8::1", &listed);
    bool web = to->port == 80 || to->port == 443;
    bool expected = address_parse(to->host, &address)
                        ? web && IN6_ARE_ADDR_EQUAL(&address, &listed)
                        : (web && matches(to->host, "(^|\\.)a\\.example$")) ||
                              (to->port == 8080 && matches(to->host, "(^|\\.)b\\.example$"));
    REQUIRE(allowlist_has_host(&list, to) == expected);
    allowlist_free(&list);
}

void fuzz_one(const char *text, size_t len)
{
    scoped_proxy_request request = {0};
    scoped_proxy_request again = {0};
    if (!SUCCEEDS(proxy_request_parse(text, len, &request)))
        return;
    REQUIRE(matches(request.to.host, "^[a-z0-9._:-]+$") && request.to.port > 0 && request.to.port <= 65535);
    require_decision(&request.to);

    /* What goes on is one head, with one Host, and the next proxy reads the same from it. */
    scoped_buf head = {0};
    proxy_request_write(&request, true, "", &head);
    REQUIRE(
        matches(head.data,
                "^[A-Z-]+ [^ \r\n]+ HTTP/1\\.[01]\r\nHost: [^ \r\n]+\r\n([^: \t\r\n]+:[^\r\n]*\r\n)*\r\n$"));
    REQUIRE(!strcasestr(strstr(head.data, "\nHost:") + 1, "\nhost:") && !strcasestr(head.data, "\nproxy-"));
    REQUIRE(proxy_request_parse(head.data, head.len, &again) == 0);
    REQUIRE(str_is(again.to.host, request.to.host) && again.to.port == request.to.port);
    REQUIRE(again.body_len == request.body_len && same_text(again.path, request.path));
}
