/* Lines of a passwd or group file. The C library's own look-ups would read the host's, and load NSS to do so.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    ACCOUNTS_FILE_MAX = 16 << 20
};
#define ID_MAX INT64_C(4294967294)

struct account {
    char *name; /* owns the whole line */
    int64_t id;
    int64_t group;    /* in passwd only */
    const char *home; /* in passwd only; otherwise "" */
};

/* Finds the first line with this name or, with no name, this id. `file` may be NULL. */
bool account_find(const char *file, const char *name, int64_t id, struct account *found);
void account_free(struct account *account);
#define scoped_account __attribute__((cleanup(account_free))) struct account
