/* A WWW-Authenticate header. */
#pragma once

#include <stdbool.h>

struct challenge {
    bool basic, bearer;
    char *realm, *service; /* of the bearer challenge; each may be NULL */
};

struct challenge challenge_parse(const char *header);
void challenge_free(struct challenge *challenge);
#define scoped_challenge __attribute__((cleanup(challenge_free))) struct challenge
