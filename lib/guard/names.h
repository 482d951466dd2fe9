/* What kern takes for credentials: by a file's name, and where that is not enough, by what it holds. */
#pragma once

#include "base/mem.h"

/* Adds each name of credentials that starts with this entry of a directory: the entry itself, or such as
 * ".config/gh". Letters' case does not count, as on some filesystems it does not. */
void credentials_named(const char *entry, bool is_dir, struct strv *into);
/* .env or .env.*, but no example or template. */
bool is_dotenv(const char *name);
/* Whether a file of such a name has none after all. */
bool credentials_are_absent(const char *name, const struct buf *text);
/* The lines of a settings file without those that hold a secret, and its URLs without passwords and tokens.
 */
struct buf credentials_removed(const struct buf *text);
