#include "image/http.h"
#include "check.h"

TEST(loopback_is_told_by_its_text)
{
    static const char *const inside[] = {"localhost", "LOCALHOST:1", "127.0.0.1:5000", "127.9.9.9",
                                         "[::1]:5000"};
    static const char *const outside[] = {
        "", "localhost.example", "127.0.0.1.example:1", "128.0.0.1", "0.0.0.0", "[::]", "[::2]:1"};
    for (size_t i = 0; i < COUNT(inside); i++)
        CHECK(http_is_loopback(inside[i]));
    for (size_t i = 0; i < COUNT(outside); i++)
        CHECK(!http_is_loopback(outside[i]));
}

static int check_origin(const char *offline, const char *origin, bool allow_plain)
{
    scoped_str before = xstrdup(getenv("KERN_OFFLINE") ? getenv("KERN_OFFLINE") : "");
    setenv("KERN_OFFLINE", offline, 1);
    int result = http_check_origin(origin, allow_plain);
    setenv("KERN_OFFLINE", before, 1);
    return result;
}

TEST(only_loopback_may_go_without_tls)
{
    CHECK(check_origin("", "https://r.example:443", false) == 0);
    CHECK(check_origin("", "http://127.0.0.1:80", true) == 0);
    CHECK_FAILS(check_origin("", "http://r.example:80", true), "without TLS");
    CHECK_FAILS(check_origin("", "http://127.0.0.1:80", false), "without TLS");
    CHECK_FAILS(check_origin("", "ftp://127.0.0.1:21", true), "without TLS");
}

TEST(offline_allows_only_loopback)
{
    CHECK(check_origin("1", "https://[::1]:443", false) == 0);
    CHECK(check_origin("0", "https://r.example:443", false) == 0);
    CHECK_FAILS(check_origin("1", "https://r.example:443", true), "KERN_OFFLINE forbids");
}

TEST(query_parameters_are_escaped)
{
    scoped_buf query = {0};
    http_add_parameter(&query, "a", "x:y/z &=%\xff");
    http_add_parameter(&query, "b", "A-._~9");
    CHECK_TEXT(query.data, "a=x%3Ay%2Fz%20%26%3D%25%FF&b=A-._~9");
}
