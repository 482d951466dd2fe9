/* The members of an image archive, by name and by digest. The archive is read once, front to back, since it
 * may be compressed or a pipe; the members go into one unnamed file in the store. */
#pragma once

#include "base/strmap.h"
#include "image/store.h"

struct member {
    struct blob blob;
    int64_t offset;
};

struct archive_index {
    int spool;
    struct member *members;
    size_t count;
    struct strmap by_name; /* paths and digests; `a` indexes `members` */
};

int archive_index_read(struct archive_index *index, const char *path, const struct store *store);
/* `name` is a path in the archive or a digest. NULL if there is none. */
const struct member *archive_index_find(const struct archive_index *index, const char *name);
void archive_index_free(struct archive_index *index);
