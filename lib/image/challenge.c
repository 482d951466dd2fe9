#include "image/challenge.h"

#include <strings.h>

#include "base/mem.h"

static char *take_value(const char **cursor)
{
    const char *at = *cursor + strspn(*cursor, " \t");
    struct buf value = {0};
    bool quoted = *at == '"';
    buf_add(&value, "", 0);
    for (at += quoted; *at && !strchr(quoted ? "\"" : ", \t", *at); at++) {
        at += quoted && at[0] == '\\' && at[1];
        buf_add(&value, at, 1);
    }
    *cursor = at + (quoted && *at);
    return value.data;
}

/* Commas part both the challenges and their parameters: a word with no "=" after it starts a new challenge.
 */
struct challenge challenge_parse(const char *header)
{
    struct challenge challenge = {0};
    bool in_bearer = false;
    for (const char *at = header ? header : ""; *(at += strspn(at, ", \t"));) {
        size_t len = strcspn(at, "=, \t");
        scoped_str word = xstrndup(at, len);
        at += len + strspn(at + len, " \t");
        if (*at != '=') {
            in_bearer = !challenge.bearer && strcasecmp(word, "bearer") == 0;
            challenge.bearer |= in_bearer;
            challenge.basic |= strcasecmp(word, "basic") == 0;
            continue;
        }
        at++;
        scoped_str value = take_value(&at);
        if (in_bearer && !challenge.realm && strcasecmp(word, "realm") == 0)
            challenge.realm = str_take(&value);
        else if (in_bearer && !challenge.service && strcasecmp(word, "service") == 0)
            challenge.service = str_take(&value);
    }
    return challenge;
}

void challenge_free(struct challenge *challenge)
{
    free(challenge->realm);
    free(challenge->service);
}
