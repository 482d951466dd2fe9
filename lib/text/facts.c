#include "text/facts.h"

#include <ctype.h>

static struct strv renames; /* an option, then its name */

void facts_rename(const char *option, const char *name)
{
    for (size_t i = 0; i < renames.count; i += 2)
        if (str_is(renames.items[i], option)) {
            free(renames.items[i + 1]);
            renames.items[i + 1] = xstrdup(name);
            return;
        }
    strv_add(&renames, option);
    strv_add(&renames, name);
}

static bool in_word(char letter)
{
    return isalnum((unsigned char)letter) || letter == '-' || letter == '/' || letter == '_';
}

char *facts_reword(const char *text)
{
    struct buf result = {0};
    const char *copied = text;
    for (const char *at = text; (at = strstr(at, "--")); at += 2)
        for (size_t i = 0; i < renames.count && at >= copied && (at == text || !in_word(at[-1])); i += 2) {
            const char *rest = str_after(at, renames.items[i]);
            if (!rest || in_word(*rest))
                continue;
            buf_add(&result, copied, (size_t)(at - copied));
            buf_add(&result, renames.items[i + 1], strlen(renames.items[i + 1]));
            copied = rest;
        }
    buf_add(&result, copied, strlen(copied));
    return result.data;
}
