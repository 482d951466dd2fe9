#include "base/accounts.h"

#include "base/mem.h"
#include "base/units.h"

bool account_find(const char *file, const char *name, int64_t id, struct account *found)
{
    for (const char *at = file; at && *at; at += *at == '\n') {
        size_t len = strcspn(at, "\n");
        scoped_str line = xstrndup(at, len);
        at += len;
        char *rest = line;
        const char *fields[6];
        for (size_t i = 0; i < COUNT(fields); i++)
            fields[i] = rest ? strsep(&rest, ":") : "";
        int64_t own = 0, group = 0;
        if ((name && !str_is(line, name)) || !*fields[2] || parse_count(fields[2], ID_MAX, &own) < 0 ||
            (!name && own != id))
            continue;
        if (!*fields[3] || parse_count(fields[3], ID_MAX, &group) < 0)
            group = 0;
        *found = (struct account){str_take(&line), own, group, fields[5]};
        return true;
    }
    return false;
}

void account_free(struct account *account)
{
    free(account->name);
    account->name = NULL;
}
