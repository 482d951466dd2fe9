#include "image/challenge.h"
#include "check.h"

static void check_challenge(const char *header, bool basic, const char *realm, const char *service)
{
    scoped_challenge challenge = challenge_parse(header);
    CHECK(challenge.basic == basic);
    CHECK_TEXT(challenge.realm, realm);
    CHECK_TEXT(challenge.service, service);
}

TEST(a_bearer_challenge_gives_realm_and_service)
{
    check_challenge("Bearer realm=\"https://a/t\",service=\"s\",scope=\"repository:x:pull,push\"", false,
                    "https://a/t", "s");
    check_challenge(" bearer  SERVICE = s , Realm=https://a/t?x=1,", false, "https://a/t?x=1", "s");
    check_challenge("Bearer error=\"no, Basic realm=x\",realm=\"a\\\"b\"", false, "a\"b", NULL);
}

TEST(each_challenge_keeps_its_own_parameters)
{
    check_challenge("Basic realm=\"b\"", true, NULL, NULL);
    check_challenge("Basic realm=\"b\", Bearer realm=\"t\"", true, "t", NULL);
    check_challenge("Bearer realm=\"t\", Basic realm=\"b\",service=x", true, "t", NULL);
    check_challenge("Negotiate abc==, Bearer realm=1, Bearer realm=2,service=x", false, "1", NULL);
}

TEST(a_challenge_may_be_missing_or_cut_anywhere)
{
    const char *whole = "Bearer realm=\"a\\\\b\", =,service=s";
    check_challenge(NULL, false, NULL, NULL);
    for (size_t len = 0; len <= strlen(whole); len++) {
        scoped_str header = xstrndup(whole, len);
        scoped_challenge challenge = challenge_parse(header);
        CHECK(challenge.bearer == (len >= strlen("Bearer")));
    }
}
