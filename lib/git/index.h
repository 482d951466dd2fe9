/* Which files a repository tracks, and with what contents: see gitformat-index(5). */
#pragma once

#include <stdint.h>

#include "git/repository.h"

enum {
    GIT_ID_MAX = 32
};

struct git_id {
    uint8_t bytes[GIT_ID_MAX];
    size_t len; /* 20 for SHA-1, 32 for SHA-256 */
};

struct git_id git_id_of_blob(const struct buf *contents, size_t len);
bool git_id_equal(const struct git_id *a, const struct git_id *b);

/* One that cannot be read is empty. */
struct git_index {
    struct buf own, shared; /* the second is there if the index is split */
    size_t id_len;
    char *unread; /* the file's path, while `own` has only its start */
};

struct git_index git_index_read(const struct repository *repository);
void git_index_free(struct git_index *index);
/* Whether it has `path`, or anything below that. `id` is that of the first such entry. */
bool git_index_find(struct git_index *index, const char *path, struct git_id *id);
/* Of the bytes of an index file: a number that stands for what is staged, and so stays the same when git only
 * notes the files' new times. 0 if that cannot be told. */
uint64_t git_index_digest(const struct buf *file);
