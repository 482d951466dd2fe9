#include "net/proxy_request.h"
#include "check.h"

static int parse(const char *head, struct proxy_request *request)
{
    return proxy_request_parse(head, strlen(head), request);
}

static void check_passed_on(const char *head, bool via_proxy, const char *expected)
{
    scoped_proxy_request request = {0};
    scoped_buf written = {0};
    if (parse(head, &request) == 0)
        proxy_request_write(&request, via_proxy, via_proxy ? "Extra: 1\r\n" : "", &written);
    CHECK_TEXT(written.data, expected);
}

TEST(a_request_names_its_host_port_and_body_length)
{
    const struct {
        const char *head, *host;
        int port;
        int64_t body_len;
    } cases[] = {
        {"CONNECT A.test:8443 HTTP/1.1\r\nHost: b.test\r\n\r\n", "a.test", 8443, INT64_MAX},
        {"CONNECT [::1] HTTP/1.0\nContent-Length: 0\n\n", "::1", 443, INT64_MAX},
        {"GET HTTP://a.test?x=b.test:1 HTTP/1.1\r\n\r\n", "a.test", 80, 0},
        {"GET http://a.test/@b.test HTTP/1.1\r\n\r\n", "a.test", 80, 0},
        {"PUT http://a.test:81/ HTTP/1.1\r\ncontent-LENGTH: \t12 \r\n\r\n", "a.test", 81, 12},
        {"POST http://a.test/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", "a.test", 80, INT64_MAX},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_proxy_request request = {0};
        check_that(parse(cases[i].head, &request) == 0 && str_is(request.to.host, cases[i].host) &&
                       request.to.port == cases[i].port && request.body_len == cases[i].body_len,
                   "it parses as expected", "cases", (int)i);
    }
}

TEST(a_request_is_passed_on_with_its_own_host_and_no_proxy_header)
{
    const char *head = "GET http://a.test:81?q HTTP/1.1\r\nHOST: b.test\r\nProxy-Authorization: x\r\n"
                       "Connection: keep-alive\r\nKeep-Alive: 5\r\nAccept: */*\n\r\n";
    check_passed_on(head, false,
                    "GET /?q HTTP/1.1\r\nHost: a.test:81\r\nAccept: */*\r\nConnection: close\r\n\r\n");
    check_passed_on(head, true,
                    "GET http://a.test:81/?q HTTP/1.1\r\nHost: a.test:81\r\nAccept: */*\r\n"
                    "Connection: close\r\nExtra: 1\r\n\r\n");
    check_passed_on("CONNECT [::1]:81 HTTP/1.0\r\nAccept: */*\r\n\r\n", true,
                    "CONNECT [::1]:81 HTTP/1.1\r\nHost: [::1]:81\r\nExtra: 1\r\n\r\n");
}

TEST(a_request_that_could_be_read_in_two_ways_is_refused)
{
    const char *const cases[][2] = {
        {"\r\n\r\n", "request line"},
        {"GET\r\n\r\n", "request line"},
        {"GET http://a.test/\r\n\r\n", "request line"},
        {"get http://a.test/ HTTP/1.1\r\n\r\n", "request line"},
        {"GET  http://a.test/ HTTP/1.1\r\n\r\n", "request line"},
        {"GET http://a.test/ HTTP/2.0\r\n\r\n", "request line"},
        {"GET http://a.test/\rX HTTP/1.1\r\n\r\n", "request line"},
        {"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", "whole http:// URL"},
        {"GET https://a.test/ HTTP/1.1\r\n\r\n", "whole http:// URL"},
        {"GET http:/// HTTP/1.1\r\n\r\n", "no valid host"},
        {"GET http://a.test@b.test/ HTTP/1.1\r\n\r\n", "no valid host"},
        {"GET http://a.test\\.b.test/ HTTP/1.1\r\n\r\n", "no valid host"},
        {"CONNECT a.test:443/ HTTP/1.1\r\n\r\n", "no valid host"},
        {"GET http://a.test/ HTTP/1.1\r\nHost : b.test\r\n\r\n", "header"},
        {"GET http://a.test/ HTTP/1.1\r\nA: 1\r\n Host: b.test\r\n\r\n", "header"},
        {"GET http://a.test/ HTTP/1.1\r\nA: 1\rHost: b.test\r\n\r\n", "header"},
        {"GET http://a.test/ HTTP/1.1\r\n: 1\r\n\r\n", "header"},
        {"PUT http://a.test/ HTTP/1.1\r\nContent-Length: -1\r\n\r\n", "length"},
        {"PUT http://a.test/ HTTP/1.1\r\nContent-Length: 1, 2\r\n\r\n", "length"},
        {"PUT http://a.test/ HTTP/1.1\r\nContent-Length: 99999999999999999999\r\n\r\n", "length"},
        {"PUT http://a.test/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", "length"},
        {"PUT http://a.test/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "length"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_proxy_request request = {0};
        check_that(parse(cases[i][0], &request) < 0 && strstr(last_error(), cases[i][1]), "it is refused",
                   "cases", (int)i);
    }
    scoped_proxy_request request = {0};
    const char with_nul[] = "CONNECT a.test\0.b.test HTTP/1.1\r\n\r\n";
    CHECK_FAILS(proxy_request_parse(with_nul, sizeof with_nul - 1, &request), "NUL");
}

TEST(a_damaged_request_names_the_same_host_once_it_is_passed_on)
{
    const char whole[] = "PUT http://a.test:81/p HTTP/1.1\r\nContent-Length: 1\r\nA: b\r\n\r\n";
    for (size_t at = 0; at < sizeof whole - 1; at++)
        for (int byte = 0; byte < 256; byte++) {
            scoped_str head = xstrdup(whole);
            scoped_proxy_request first = {0};
            scoped_proxy_request second = {0};
            scoped_buf written = {0};
            head[at] = (char)byte;
            if (proxy_request_parse(head, sizeof whole - 1, &first) < 0)
                continue;
            proxy_request_write(&first, true, "", &written);
            CHECK(parse(written.data, &second) == 0 && str_is(first.to.host, second.to.host) &&
                  first.to.port == second.to.port && first.body_len == second.body_len);
        }
}
